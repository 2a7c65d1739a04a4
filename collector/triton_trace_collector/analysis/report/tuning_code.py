"""Reads the TTIR of autotuned kernels for the findings that need it, within a limit for the whole job."""

from collections.abc import Mapping
from typing import NamedTuple

from triton_trace_collector.analysis.code.dataflow import Dataflow, Element, Value, scalar, unknown
from triton_trace_collector.analysis.code.parameters import parameter_names
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compiles import CompileDetail, stage_digest
from triton_trace_collector.model.reader import Reader
from triton_trace_proto.code.mlir import MlirError, Module

MAX_COMPILES = 400
_MAX_BYTES = 8 << 20


class KernelCode(NamedTuple):
    """A compile with its parsed TTIR."""

    detail: CompileDetail
    module: Module
    names: list[str | None]  # the argument behind each parameter

    def follow(
        self, scalars: Mapping[str, object], tensors: Mapping[str, str], element: Element | None = None
    ) -> Dataflow | None:
        """Follow a launch with these scalar arguments. `tensors` gives arguments that are one tensor the same name."""
        types = {argument.name: argument.type for argument in self.detail.inputs.arguments}
        parameters = [
            Value(unknown(tensors.get(name, name)).number, argument=name)
            if name and types[name].startswith(("*", "tensordesc"))
            else scalar(name or str(place), scalars.get(name or ""))
            for place, name in enumerate(self.names)
        ]
        try:
            return Dataflow(self.module, parameters, element)
        except MlirError:
            return None


class CodeReader:
    """Reads and parses each compile's TTIR once, up to a limit on compiles and bytes."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._read: dict[str, KernelCode | None] = {}
        self._bytes = 0

    def code(self, compile_id: str) -> KernelCode | None:
        """Return a compile's parsed TTIR, or None if it is missing, unreadable, overridden or beyond the limit."""
        if compile_id not in self._read and len(self._read) < MAX_COMPILES and self._bytes < _MAX_BYTES:
            try:
                self._read[compile_id] = self._parse(self._reader.detail(compile_id))
            except (NotFoundError, MlirError):
                self._read[compile_id] = None
        return self._read.get(compile_id)

    def _parse(self, detail: CompileDetail) -> KernelCode | None:
        digest = stage_digest(detail, "ttir")
        if digest is None or detail.overridden or len(text := self._reader.attachment(digest)) > _MAX_BYTES:
            return None
        self._bytes += len(text)
        module = Module(text.decode(errors="replace"))
        return KernelCode(detail, module, parameter_names(module, detail.inputs.arguments))
