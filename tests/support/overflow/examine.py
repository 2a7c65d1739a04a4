"""Runs the analysis on a kernel, which is compiled only as far as its TTIR."""

import importlib.util
import inspect
from typing import NamedTuple

import msgspec
from triton._C.libtriton import ir
from triton.compiler import ASTSource, make_backend

from triton_trace.hooks.compiles.facts import argument_attributes
from triton_trace.nogpu import parse_target
from triton_trace_collector.analysis.code.overflow import STEPS, find_overflow
from triton_trace_collector.analysis.code.overflow.expressions import Budget
from triton_trace_collector.analysis.code.parameters import parameter_names
from triton_trace_collector.model.compiles import Argument
from triton_trace_proto.code.mlir import Module
from triton_trace_proto.names import compiles


class Compiled(NamedTuple):
    text: str
    names: list

    def examine(self, grid, arguments, steps=STEPS):
        """Returns the module and the verdict."""
        values = dict(arguments)
        for name, value in arguments.items():
            values |= {f"{name}[{index}]": each for index, each in enumerate(value)} if type(value) is tuple else {}
        module = Module(self.text)
        integers = [value if isinstance(value := values.get(name), int) else None for name in self.names]
        return module, find_overflow(module, grid, integers, Budget(steps))


def to_ttir(kernel, arguments, target="cuda:90"):
    """An argument that is not given is a pointer, and a text is a type."""
    constants = {each.name: arguments[each.name] for each in kernel.params if each.is_constexpr}
    signature = {name: "constexpr" if name in constants else _type_of(arguments.get(name)) for name in kernel.arg_names}
    source, target = ASTSource(kernel, signature, constants), parse_target(target).for_triton()
    backend, context, stages = make_backend(target), ir.context(), {}
    options = backend.parse_options({})
    ir.load_dialects(context)
    backend.load_dialects(context)
    first = [target] if "target" in inspect.signature(source.make_ir).parameters else []
    module = source.make_ir(
        *first, options, backend.get_codegen_implementation(options), backend.get_module_map(), context
    )
    backend.add_stages(stages, options, source.language)
    text = str(stages["ttir"](module, {}))
    recorded = msgspec.json.decode(argument_attributes(source)[compiles.ARGUMENTS], type=list[Argument])
    return Compiled(text, parameter_names(Module(text), recorded))


def load(path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _type_of(value):
    if isinstance(value, tuple):
        return tuple(map(_type_of, value))
    if isinstance(value, int):
        return "u1" if isinstance(value, bool) else "i32" if value < 2**31 else "i64"
    return value or "*fp32"
