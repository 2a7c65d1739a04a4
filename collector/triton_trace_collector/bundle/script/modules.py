"""Writes each function of a kernel as a module of its own, so that `recompile` keeps its text, file and line."""

import os
import re
from collections.abc import Mapping, Sequence

from triton_trace_collector.bundle.script.functions import Functions
from triton_trace_collector.bundle.script.values import Code, literal
from triton_trace_collector.model.compiles import SourceFunction
from triton_trace_proto.recompile_tasks import FUNCTIONS, FunctionModule

_INDUCTOR_MODULE = "torch._inductor.runtime.compile_tasks."


def write_modules(
    functions: Functions, places: Sequence[SourceFunction], *, is_inductors: bool, replaced: Mapping[str, Code]
) -> list[FunctionModule]:
    """Return the modules. `replaced` gives new values to constexpr globals, by name."""
    functions.names = [f"{FUNCTIONS}[{index}]" for index in range(len(places))]
    modules = []
    for index, (entry, place) in enumerate(zip(functions.entries, places, strict=True)):
        statements: list[str] = []
        for root, members in functions.globals_of(index).items():
            for rest, binding in members.items():
                target = f"{root}.{rest}" if rest else root
                parents = (target[: dot.start()] for dot in re.finditer(r"\.", target))
                statements += [f"{each} = __import__('types').ModuleType({literal(each)})" for each in parents]
                if binding[0] == "constexpr" and target in replaced:
                    statements.append(f"{target} = triton.language.constexpr({replaced[target]})")
                else:
                    statement = functions.statement(target, binding)
                    statements += filter(None, [*statement.imports, statement.assignment])
        # Release 0.1 did not record the module. The tracer knows Inductor's kernels by its name.
        guess = _INDUCTOR_MODULE * (is_inductors and not index) + os.path.splitext(os.path.basename(place.file))[0]
        modules.append(
            FunctionModule(
                name=entry.module or guess,
                qualname=entry.qualname or functions.trees[index].name,
                file=place.file,
                first_line=entry.first_line or place.line - 1,
                line=place.line,
                text=functions.texts[index],
                decorator=entry.decorator,
                noinline=entry.noinline,
                statements=list(dict.fromkeys(statements)),
            )
        )
    return modules
