"""The call site is the user's own line, not an installed library's."""

import _thread
import queue
import sys
import threading

import pytest

from triton_trace.recording.callers import call_site


def defined(source, file, module):
    names = {"__name__": module, "call_site": call_site}
    exec(compile(source, file, "exec"), names)
    return names["run"]


def in_new_thread(function, *arguments):
    found = []
    runner = defined("def run(found, f, *a): found.append(f(*a))", f"{sys.prefix}/bin/serve", "__main__")
    thread = threading.Thread(target=runner, args=(found, function, *arguments))
    thread.start()
    thread.join()
    return found[0]


LAUNCH = defined("def run(): return call_site()", "/env/lib/site-packages/liger_kernel/ops.py", "liger_kernel.ops")


@pytest.mark.parametrize(
    ("file", "module"),
    [
        ("/env/lib/site-packages/transformers/llama.py", "transformers.llama"),
        ("/usr/lib/python3/dist-packages/layers.py", "layers"),
        ("<eval_with_key>.3", None),
    ],
)
def test_libraries_and_generated_code_are_passed_over(file, module):
    site = defined("def run(launch): return launch()", file, module)(LAUNCH)
    assert (site.file, site.line) == (__file__, sys._getframe().f_lineno - 1)


def test_a_job_that_is_all_installed_code_gets_the_line_that_launches():
    assert in_new_thread(LAUNCH).file.endswith("liger_kernel/ops.py")


def test_autograds_own_thread_gets_the_line_that_called_backward():
    apply = defined("def run(launch, out): out.put(launch())", "/torch/autograd/function.py", "torch.autograd.function")

    def _engine_run_backward():  # as with a GPU: a thread that Python did not start runs the nodes
        out = queue.SimpleQueue()
        _thread.start_new_thread(apply, (LAUNCH, out))
        return out.get()

    site = _engine_run_backward()
    assert (site.file, site.function) == (__file__, "_engine_run_backward")
