"""Triton's backends and the stages of a compile. Standard library only, since the hooks inside the job use them."""

from typing import Literal

Language = Literal["mlir", "llvm", "ptx", "amdgcn", "sass"]


class Stage:
    def __init__(self, name: str, title: str, language: Language | None) -> None:
        self.name = name  # as Triton spells it, which is also the extension of its file in Triton's cache
        self.title = title  # for display
        self.language = language  # None for a binary


class Backend:
    def __init__(self, name: str, package: str, *, assembly: str, binary: str, machine_code: str) -> None:
        self.name = name  # as in a target, such as cuda:90
        self.package = package  # its folder under triton/backends
        self.assembly = assembly  # the last stage that is text
        self.binary = binary
        self.machine_code = machine_code  # the text that shows the instructions which the GPU runs


CUDA = Backend("cuda", "nvidia", assembly="ptx", binary="cubin", machine_code="sass")
HIP = Backend("hip", "amd", assembly="amdgcn", binary="hsaco", machine_code="amdgcn")
BACKENDS = {backend.name: backend for backend in (CUDA, HIP)}

# In the order in which they run. A compile has those of its own front end and backend.
STAGES = {
    stage.name: stage
    for stage in (
        Stage("source", "Source IR", "mlir"),  # what the front end made, before any pass
        Stage("ttir", "TTIR", "mlir"),
        Stage("glir", "GLIR", "mlir"),  # Gluon has it in place of ttir
        Stage("ttgir", "TTGIR", "mlir"),
        Stage("llir", "LLVM IR", "llvm"),
        Stage("ptx", "PTX", "ptx"),
        Stage("amdgcn", "AMDGCN", "amdgcn"),
        Stage("cubin", "cubin", None),
        Stage("hsaco", "hsaco", None),
    )
}
SASS = Stage("sass", "SASS", "sass")  # Triton has no such stage: replay disassembles the cubin.

TEXT_STAGES = tuple(name for name, stage in STAGES.items() if stage.language)
MLIR_STAGES = tuple(name for name, stage in STAGES.items() if stage.language == "mlir")
ASSEMBLY_STAGES = tuple(backend.assembly for backend in BACKENDS.values())
BINARY_STAGES = tuple(backend.binary for backend in BACKENDS.values())


def of_target(target: str | None) -> Backend | None:
    """Return the backend of a target such as `cuda:90`, or None if the target or its backend is not known."""
    return BACKENDS.get((target or "").partition(":")[0])
