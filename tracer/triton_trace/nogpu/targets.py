"""The GPUs that the no-GPU driver can stand in for. Imports neither Triton nor torch."""

from typing import Any, NamedTuple

MAX_THREADS = 1024
"""Per program, on every target."""
_KIB = 1024


class TargetError(ValueError):
    """A target that is misspelt, unknown or not supported by the installed Triton."""


class Target(NamedTuple):
    """An architecture's limits, and the size of one product that has it."""

    backend: str
    arch: int | str
    product: str
    processors: int
    shared_bytes: int
    """The most that one program can ask for."""
    threads_per_processor: int
    memory_gib: int
    l2_mib: int

    def __str__(self) -> str:
        return f"{self.backend}:{self.arch}"

    @property
    def warp_size(self) -> int:
        return 32 if self.backend == "cuda" or len(str(self.arch)) > len("gfx942") else 64

    @property
    def registers_per_processor(self) -> int:
        return 65536

    @property
    def capability(self) -> tuple[int, int]:
        """Major and minor version, as torch.cuda gives them."""
        if isinstance(self.arch, int):
            return divmod(self.arch, 10)
        return int(self.arch[3:-2]), int(self.arch[-2])

    def for_triton(self) -> Any:
        from triton.backends.compiler import GPUTarget

        return GPUTarget(self.backend, self.arch, self.warp_size)


TARGETS = {
    str(target): target
    for target in (
        Target("cuda", 70, "NVIDIA V100", 80, 96 * _KIB, 2048, 32, 6),
        Target("cuda", 75, "NVIDIA T4", 40, 64 * _KIB, 1024, 16, 4),
        Target("cuda", 80, "NVIDIA A100", 108, 163 * _KIB, 2048, 80, 40),
        Target("cuda", 86, "NVIDIA A40", 84, 99 * _KIB, 1536, 48, 6),
        Target("cuda", 87, "NVIDIA Jetson AGX Orin", 16, 163 * _KIB, 1536, 64, 4),
        Target("cuda", 89, "NVIDIA L40S", 142, 99 * _KIB, 1536, 48, 96),
        Target("cuda", 90, "NVIDIA H100", 132, 227 * _KIB, 2048, 80, 50),
        Target("cuda", 100, "NVIDIA B200", 148, 227 * _KIB, 2048, 180, 126),
        Target("cuda", 103, "NVIDIA B300", 148, 227 * _KIB, 2048, 270, 126),
        Target("cuda", 110, "NVIDIA Jetson AGX Thor", 20, 227 * _KIB, 1536, 128, 32),
        Target("cuda", 120, "NVIDIA GeForce RTX 5090", 170, 99 * _KIB, 1536, 32, 96),
        Target("cuda", 121, "NVIDIA GB10", 48, 99 * _KIB, 1536, 128, 24),
        Target("hip", "gfx908", "AMD Instinct MI100", 120, 64 * _KIB, 2560, 32, 8),
        Target("hip", "gfx90a", "AMD Instinct MI210", 104, 64 * _KIB, 2048, 64, 8),
        Target("hip", "gfx942", "AMD Instinct MI300X", 304, 64 * _KIB, 2048, 192, 4),
        Target("hip", "gfx950", "AMD Instinct MI355X", 256, 160 * _KIB, 2048, 288, 4),
        Target("hip", "gfx1030", "AMD Radeon RX 6900 XT", 40, 64 * _KIB, 2048, 16, 4),
        Target("hip", "gfx1100", "AMD Radeon RX 7900 XTX", 48, 64 * _KIB, 2048, 24, 6),
        Target("hip", "gfx1101", "AMD Radeon RX 7800 XT", 30, 64 * _KIB, 2048, 16, 4),
        Target("hip", "gfx1102", "AMD Radeon RX 7600", 16, 64 * _KIB, 2048, 8, 2),
        Target("hip", "gfx1151", "AMD Radeon 8060S", 20, 64 * _KIB, 2048, 96, 2),
        Target("hip", "gfx1200", "AMD Radeon RX 9060 XT", 16, 64 * _KIB, 2048, 16, 4),
        Target("hip", "gfx1201", "AMD Radeon RX 9070 XT", 32, 64 * _KIB, 2048, 16, 8),
    )
}


# Triton compiles for these too, which is all that asm() needs, but they have no figures here to load a kernel against.
_ARCHS_WITHOUT_LIMITS: dict[str, tuple[int | str, ...]] = {
    "cuda": (72, 101, 107),
    "hip": ("gfx1103", "gfx1150", "gfx1250"),
}
_WITHOUT_LIMITS = {
    f"{backend}:{arch}": Target(backend, arch, "", 0, 0, 0, 0, 0)
    for backend, archs in _ARCHS_WITHOUT_LIMITS.items()
    for arch in archs
}


activated: list[Target] = []
"""The targets that nogpu.activate() was given, in order."""


def current() -> Target:
    return activated[-1]


def parse_target(text: str, *, needs_limits: bool = True) -> Target:
    """Parses `cuda:90` or `hip:gfx942`, and the spellings `sm_90`, `sm90a`, `cuda:9.0` and `gfx942`."""
    backend, _, arch = str(text).strip().lower().rpartition(":")
    if arch.startswith("gfx"):
        name = f"{backend or 'hip'}:{arch}"
    else:
        name = f"{backend or 'cuda'}:{arch.removeprefix('sm').lstrip('_').removesuffix('a').replace('.', '')}"
    known = TARGETS if needs_limits else TARGETS | _WITHOUT_LIMITS
    if name not in known:
        raise TargetError(f"unknown target {text!r}; use one of {', '.join(known)}")
    return known[name]
