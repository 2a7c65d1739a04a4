import inspect
import json
import sys
import tempfile
from pathlib import Path

import triton
import triton.language as tl

from tests.support.overflow import cases, right, wrapping
from tests.support.overflow.examine import load, to_ttir
from triton_trace_collector.analysis.code.overflow.casts import Source, edits


def examine(kernel, case, **more):
    arguments = case.arguments | more
    return to_ttir(kernel, arguments, sys.argv[1]).examine(case.grid, arguments)


def summary(module, verdict):
    found = verdict.overflow
    if found is None:
        return "right" if verdict.is_complete else "undecided"
    return {
        "line": module.place(found.casts[0].operation).line,
        "program_id": found.program_id,
        "iterations": [number for _, number in found.iterations],
        "lane": found.lane,
        "is_first": found.is_first and verdict.is_complete,
    }


def with_casts(module, casts):
    """The text of `wrapping` after the edits that the analysis suggests."""
    lines = inspect.getsource(wrapping).split("\n")
    made = set()
    for function in vars(wrapping).values():
        if isinstance(function, triton.JITFunction):
            first = inspect.getsourcelines(function.fn)[1] + 1
            inside = [
                each for each in casts if 0 <= module.place(each.operation).line - first < function.src.count("\n")
            ]
            made.update(*edits(module, inside, Source(first, function.src)).values())
    for line, text, is_new in sorted(made, reverse=True):
        old = lines[line - 1]
        lines[line - 1 : line - is_new] = [old.removesuffix(old.lstrip()) + text]
    return "\n".join(lines)


def examine_wrapping(name, case, folder):
    module, verdict = examine(getattr(wrapping, name), case, INDEX=tl.int32)
    result = {
        "narrow": summary(module, verdict),
        "twin": summary(*examine(getattr(wrapping, name), case, INDEX=tl.int64)),
    }
    if verdict.overflow:
        edited = load(folder / f"{name}.py", with_casts(module, verdict.overflow.casts))
        result["edited"] = summary(*examine(getattr(edited, name), case, INDEX=tl.int32))
    return result


def examine_right(name):
    case = cases.LANES if name in cases.BY_LANE else cases.RIGHT
    compiled = to_ttir(getattr(right, name), case.arguments, sys.argv[1])
    one_more = case.arguments | {"n": case.arguments["n"] + 1}
    return [summary(*compiled.examine(case.grid, arguments)) for arguments in (case.arguments, one_more)]


has_block_pointers = tuple(map(int, triton.__version__.split(".")[:2])) < (3, 9)
kernels = [name for name, value in vars(right).items() if isinstance(value, triton.JITFunction) and name[0] != "_"]
with tempfile.TemporaryDirectory() as scratch:
    wraps = {
        name: examine_wrapping(name, case, Path(scratch))
        for name, case in cases.WRAPPING.items()
        if has_block_pointers or name != "block_pointer"
    }
print(json.dumps({"wrapping": wraps, "right": {name: examine_right(name) for name in kernels}}))
