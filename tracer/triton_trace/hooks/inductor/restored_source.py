"""Finds the Python source of a kernel from Inductor's graph cache, whose pickled function has no code or globals.

The graph still holds the text of the kernel's module. Only its imports, constants and `def`s are run here: its
decorators would make a new autotuner.
"""

import ast
import sys
import weakref
from typing import Any

from triton_trace.base.guard import guarded
from triton_trace.hooks.compat import compiler as compat
from triton_trace.recording.patches import Call, Steps

_module_texts: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()  # by autotuner


def note_module_text(call: Call) -> Steps:
    """Watches `AsyncCompile.triton`, which the graph calls with the text."""
    text = call.argument(2, "source_code")
    kernels = getattr(sys.modules["torch._inductor.async_compile"], "CompiledTritonKernels", None)
    if tuner := getattr(kernels and kernels.get(text), "static_autotuner", None):
        _module_texts[tuner] = text
    yield


@guarded
def function_of(tuner: Any) -> Any:
    """Returns an object that describes the tuner's kernel as its JITFunction did, and that can compile nothing."""
    pickled, text = tuner.fn, _module_texts.get(tuner)
    if pickled.fn is not None or text is None:
        return pickled
    scope: dict[str, Any] = {"__name__": pickled.__module__}
    lines, module = text.splitlines(keepends=True), ast.parse(text)
    decorators = {}
    for node in module.body:
        if isinstance(node, ast.FunctionDef) and node.decorator_list:
            decorators[node], node.decorator_list = node.decorator_list, []
    module.body = [node for node in module.body if node in decorators or _is_loaded_import_or_constant(node)]
    exec(compile(module, tuner.filename or "<inductor>", "exec"), scope)
    for node, (first, *rest) in decorators.items():
        innermost = lines[(rest or [first])[-1].lineno - 1]
        is_constexpr = "constexpr_function" in innermost
        kind = sys.modules["triton.runtime.jit"].ConstexprFunction if is_constexpr else compat.jit_function_class()
        python, scope[node.name] = scope[node.name], object.__new__(kind)
        source = "".join(lines[node.lineno - 1 : node.end_lineno])
        vars(scope[node.name]).update(
            dict.fromkeys(("src", "_src"), pickled.src if node.name == pickled.__name__ else source),
            fn=python,
            noinline="noinline=True" in innermost,
            starting_line_number=first.lineno,
            raw_src=lines[first.lineno - 1 : node.lineno],
        )
    return scope[pickled.__name__]


def _is_loaded_import_or_constant(node: ast.stmt) -> bool:
    if isinstance(node, ast.Import):
        return all(alias.name in sys.modules for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        return node.module in sys.modules
    return isinstance(node, (ast.Assign, ast.AnnAssign))
