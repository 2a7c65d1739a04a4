"""A job with many kinds of kernel and autotuner, on a driver that Triton takes for a GPU, for `warm` and `preload`."""

import json

KERNELS = """
import collections, os, types
import triton
import triton.language as tl
from tests.support.kernels import Tensor

settings = types.ModuleType("settings")
settings.SCALE = float(os.environ.get("SCALE", 2))
SHIFT = tl.constexpr(int(os.environ.get("SHIFT", 1)))
Pair = collections.namedtuple("Pair", "first second")

def blocks(*sizes, **options):
    return [triton.Config({"BLOCK": size}, num_warps=1, **options) for size in sizes]

@triton.jit
def plain(X, n):
    tl.store(X, n)

@triton.jit
def scaled(X):
    tl.store(X, tl.load(X) * settings.SCALE)

@triton.jit
def shifted(X):
    tl.store(X, SHIFT)

@triton.jit
def negate(x):
    return -x

@triton.jit
def typed(X, pair, KIND: tl.constexpr, APPLY: tl.constexpr, SHAPE: tl.constexpr, LOW: tl.constexpr):
    tl.store(X, APPLY(tl.maximum(pair.first, LOW)).to(KIND) + SHAPE[0])

@triton.autotune(blocks(16, 32, 64, 128), key=["n"], prune_configs_by={
    "early_config_prune": lambda configs, named, **_: [each for each in configs if each.kwargs["BLOCK"] != 128]
})
@triton.heuristics({"EVEN": lambda named: named["n"] % named["BLOCK"] == 0})
@triton.jit
def tuned(X, n, step, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    tl.static_assert(BLOCK > 16)
    tl.store(X + tl.arange(0, BLOCK), step)

hook_calls = []

@triton.autotune(blocks(32, 64, pre_hook=hook_calls.append), key=["n"], cache_results=True)
@triton.jit
def hooked(X, n, BLOCK: tl.constexpr):
    tl.store(X + tl.arange(0, BLOCK), n)

def launch(name):
    x = Tensor()
    if name == "plain":
        plain[(1,)](x, 16), plain[(1,)](x, 16, num_warps=4)  # one hash under two keys
    elif name == "typed":
        typed[(1,)](x, Pair(2.0, 1), tl.float16, negate, (4, 8), float("-inf"))
    elif name.startswith("tuned"):
        tuned[(1,)](x, 64, int(name[5:] or 16))
    elif name == "hooked":
        hooked[(1,)](x, 64)
    else:
        globals()[name][(1,)](x)
"""

# Prints what each launch cost. Later configs are quicker, or earlier ones with FIRST_WINS.
PROGRAM = """
import json, os, sys
import triton
import triton.language as tl
import triton_trace
from triton.runtime.build import compile_module_from_src
from tests.support.kernels import Tensor

seen = {"benchmarks": 0, "misses": [], "hits": [], "loads": [], "builds": 0}

class Gpu:
    device = 0

    def __getattr__(self, name):
        return getattr(no_gpu, name)

    def get_current_device(self):
        return self.device

    def set_current_device(self, device):
        self.device = device

    def get_benchmarker(self):
        def benchmark(call, quantiles):
            seen["benchmarks"] += 1
            call()
            return [seen["benchmarks"] if "FIRST_WINS" in os.environ else 1 / seen["benchmarks"]] * 3
        return benchmark

no_gpu, gpu = triton_trace.nogpu.install(os.environ.get("TARGET", "cuda:90")), Gpu()
if "NO_GPU" not in os.environ:
    triton.runtime.driver.set_active(gpu)
load = no_gpu.utils.load_binary
no_gpu.utils.load_binary = lambda *arguments: seen["loads"].append(arguments[3]) or load(*arguments)
triton.knobs.compilation.listener = lambda src, cache_hit, **_: seen["hits" if cache_hit else "misses"].append(src.name)
sys.addaudithook(lambda event, given: event == "subprocess.Popen" and "-shared" in given[1] and seen.update(builds=1))
if "HELPER" in os.environ:
    compile_module_from_src(os.environ["HELPER"], "cuda_utils")

@triton.jit
def in_main(X):
    tl.store(X, 0)

if "FORK" in os.environ:
    triton_trace.mark("warm")
    if worker := os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]))
if "PRELOAD" in os.environ:
    options = json.loads(os.environ.get("OPTIONS", "{}"))
    left_out = triton_trace.preload(os.environ["PRELOAD"], **options)
    seen = {name: type(value)() for name, value in seen.items()} | {"preload": seen, "left_out": left_out}
    triton_trace.mark("warm")
import zoo
gpu.device += int(os.environ.get("DEVICE", 0))
for name in sys.argv[1:]:
    with triton_trace.label(customer="acme"):
        in_main[(1,)](Tensor()) if name == "in_main" else zoo.launch(name)
best = {name: getattr(zoo, name).best_config.kwargs["BLOCK"] for name in ("tuned", "hooked") if name in sys.argv}
print(json.dumps(seen | {"best": best, "hook_calls": len(zoo.hook_calls)}))
"""
HELPER = """
#include <Python.h>
static PyObject *load(PyObject *self, PyObject *arguments) { Py_RETURN_NONE; }
static PyMethodDef methods[] = {{"load_binary", load, METH_VARARGS}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "cuda_utils", NULL, -1, methods};
PyMODINIT_FUNC PyInit_cuda_utils(void) { return PyModule_Create(&module); }
"""
ALL = ("plain", "scaled", "shifted", "typed", "tuned", "hooked", "in_main")


def start(job, name, cache, *kernels, source=KERNELS, **variables):
    """Runs the program as the job `name`, or untraced for None. Returns what it printed."""
    job.script(source, "zoo.py")
    variables |= {"TRITON_TRACE_JOB": name, "TRITON_CACHE_DIR": job.home / cache}
    output = job.run(job.script(PROGRAM, "app.py"), *kernels, traced=name is not None, **variables).stdout
    return json.loads(output.splitlines()[-1])


def warm(job, name, cache, *flags):
    return job.json("warm", name, "--cache", cache, *flags)


def causes(result):
    return {(each["kernel"], each["cause"]) for each in result["not_warmed"]}


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
