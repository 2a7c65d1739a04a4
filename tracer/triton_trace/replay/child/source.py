"""Reads a recipe's IR back into the module that the job had."""

import os
import re
from collections.abc import Iterator
from typing import Any

from triton_trace.passes import triton_versions

_LOOP = re.compile(r"(?:%\S+ = )?scf\.(?:for|while) ")
_ARGUMENT = re.compile(r"%([\w.$-]+?)(?:_\d+)? = %")
_FOR_BOUNDS = 3  # lower, upper and step come before the initial values


def parse(ir: Any, backend: Any, path: str, *, from_front_end: bool) -> Any:
    """Parse an MLIR file into a module, with the backend's dialects loaded."""
    context = ir.context()
    triton_versions.use_one_thread(context)  # Threads would not survive the fork for lines.
    ir.load_dialects(context)
    backend.load_dialects(context)
    # What has no location in the text is located in the file, which must not bring our folder into the IR.
    working_folder = os.getcwd()
    os.chdir(os.path.dirname(path))
    try:
        module = ir.parse_mlir_module(os.path.basename(path), context)
    finally:
        os.chdir(working_folder)
    module.context = context
    if from_front_end and triton_versions.can_locate_values():
        with open(path, encoding="utf-8", errors="replace") as file:
            _locate_loop_variables(ir.builder(context), module, list(_loop_variables(file)))
    return module


def failed_verification(path: str, log_path: str) -> bool:
    """Return whether `parse` failed because the job's module was invalid, and not because the text is damaged.

    MLIR prints only an invalid module in its generic form, and locates a syntax error in the text itself.
    """
    with open(path, "rb") as text, open(log_path, "rb") as log:
        is_generic = any(line.startswith(b'"builtin.module"') for line in text)
        return is_generic and not log.readline().startswith(f'loc("{os.path.basename(path)}":'.encode())


def _locate_loop_variables(builder: Any, module: Any, names: list[list[str]]) -> None:
    """Restore the source locations of loop variables. MLIR does not print them, but passes use them."""
    loops: list[tuple[Any, Any]] = []
    blocks: dict[int, Any] = {}

    def visit(operation: Any) -> None:
        if operation.get_name() in ("scf.yield", "scf.condition"):
            blocks[operation.get_block().get_parent().id()] = operation.get_block()
        elif operation.get_name() in ("scf.for", "scf.while"):
            loops.append((operation, blocks[operation.get_region(0).id()]))

    module.walk(visit)
    if [block.get_num_arguments() for _, block in loops] != [len(each) for each in names]:
        return
    # Outer loops first, since an inner one may start from their variables.
    for (loop, block), variables in zip(reversed(loops), reversed(names), strict=True):
        places = [loop.get_operand(index).get_loc() for index in range(loop.get_num_operands())]
        if loop.get_name() == "scf.for":
            places = places[_FOR_BOUNDS - 1 :]  # The step is made on the loop's own line.
        elif not triton_versions.locates_while_variables():
            places = [builder.get_loc()] * len(places)
        for index, (name, place) in enumerate(zip(variables, places, strict=True)):
            block.arg(index).set_loc(place if re.fullmatch(r"arg\d+", name) else builder.create_name_loc(name, place))


def _loop_variables(lines: Iterator[str]) -> Iterator[list[str]]:
    """Yield the names of each loop's variables, in the order in which the loops end."""
    open_loops: list[tuple[int, list[str]]] = []
    for line in lines:
        code = line.lstrip()
        indent = len(line) - len(code)
        if open_loops and indent == open_loops[-1][0] and code.startswith("}") and not code.startswith("} do"):
            yield open_loops.pop()[1]
        elif loop := _LOOP.match(code):
            open_loops.append((indent, _ARGUMENT.findall(code, loop.end())))
