"""What Triton can do with loops and dots on each GPU."""

from typing import NamedTuple

_HALVES = ("f16", "bf16")


class Target(NamedTuple):
    backend: str
    arch: str  # 90, gfx942

    @property
    def is_nvidia(self) -> bool:
        return self.backend == "cuda"

    @property
    def pipelines(self) -> bool:
        return self._is_ampere_or_later or self.backend == "hip"

    def tensor_cores_take(self, element: str) -> bool:
        """Return whether Triton runs a large dot of this element type on tensor cores. On NVIDIA, f32 needs tf32."""
        if self._is_ampere_or_later or self.arch.startswith("gfx9"):
            return element in (*_HALVES, "i8", "f32") and self.arch not in ("gfx900", "gfx906")
        return self.arch.startswith(("gfx11", "gfx12")) and element in (*_HALVES, "i8")

    @property
    def _is_ampere_or_later(self) -> bool:
        return self.is_nvidia and self.arch.isdecimal() and int(self.arch) >= 80
