"""Collects the passes of a compile, and packs the IR after each into one attachment."""

from triton_trace_proto import attachments
from triton_trace_proto.attachments.pack import PackWriter
from triton_trace_proto.recipe import PassResult
from triton_trace_proto.v1.attachments_pb2 import Attachment


class PassList:
    def __init__(self) -> None:
        self.passes: list[PassResult] = []
        self.input_ir: str | None = None
        self._pack = PackWriter()
        self._digest: str | None = None
        self._size = 0

    def start_from(self, text: bytes) -> None:
        """Record the IR before a pipeline. Triton's Python code may have edited the module since the last pass."""
        self._digest, self._size = self._pack.add(text), len(text)
        self.input_ir = self.input_ir or self._digest

    def add(self, stage: str, name: str, options: str, duration_ns: int, text: bytes | None) -> None:
        """Record a pass that succeeded. `text` is the IR after it, or None if that is unchanged."""
        before = self._digest
        if text is not None:
            self._digest, self._size = self._pack.add(text), len(text)
        self._append(stage, name, options, duration_ns, self._digest != before, self._digest)

    def add_failed(self, stage: str, name: str, options: str, duration_ns: int) -> None:
        self._append(stage, name, options, duration_ns, False, None)

    def pack(self) -> Attachment | None:
        return None if self._digest is None else attachments.packed(self._pack.finish())

    def _append(self, stage: str, name: str, options: str, duration_ns: int, changed: bool, ir: str | None) -> None:
        duration_ms, size = round(duration_ns / 1e6, 3), self._size if ir else 0
        self.passes.append(
            PassResult(
                name=name, stage=stage, options=options, duration_ms=duration_ms, changed=changed, ir=ir, size=size
            )
        )
