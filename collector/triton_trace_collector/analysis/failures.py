"""What to do about a failure whose cause was recorded. `report`, `show` and `doctor` give the same advice."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_collector.model.failures import LaunchError, Ptxas
from triton_trace_collector.model.jobs import SetupCause, SetupError
from triton_trace_collector.model.remedies import Remedy
from triton_trace_proto import backends


class Advice(NamedTuple):
    text: str
    remedy: Remedy | None = None
    name: str | None = None  # the variable to set
    snippet: str | None = None


_BUILDS = "Triton's driver builds a helper in C when it starts."
_SETUP: dict[SetupCause | None, Advice] = {
    "no_compiler": Advice(f"{_BUILDS} Install gcc or clang, or set CC to a C compiler's path.", "set_compiler", "CC"),
    "build_failed": Advice(f"{_BUILDS} If that C compiler does not work, set CC to another.", "set_compiler", "CC"),
    "no_python_headers": Advice(
        f"{_BUILDS} It needs Python.h: install this Python's headers, such as Debian's python3-dev.", "install_headers"
    ),
    "no_libcuda": Advice(
        "Set TRITON_LIBCUDA_PATH to the folder with the GPU driver's libcuda.so.1. Where the linker asks for -lcuda, "
        "it must also have a link named libcuda.so. A container gets the library only when it is started with a GPU.",
        "set_library_path",
        "TRITON_LIBCUDA_PATH",
    ),
    "no_libhip": Advice("Set TRITON_LIBHIP_PATH to ROCm's libamdhip64.so.", "set_library_path", "TRITON_LIBHIP_PATH"),
    "cache": Advice(
        "Triton keeps its driver's helper in its cache. Set TRITON_CACHE_DIR to a folder that the job can write to.",
        "set_cache_dir",
        "TRITON_CACHE_DIR",
    ),
    "no_gpu": Advice(
        "Triton found no GPU. Check that the job can see one, and that torch is a build for it. "
        "To compile without a GPU, use `triton-trace run --target cuda:90`."
    ),
}
_SET_ALLOCATOR = Advice(
    "The kernel needs scratch memory, as a tensor descriptor that is made on the device does. "
    "Call triton.set_allocator before the launch, on the thread that launches.",
    "set_allocator",
    snippet='triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))',
)
_RESHAPE_GRID = Advice(
    "CUDA allows at most 65,535 programs in a grid's second and third dimension. Make the largest size the first.",
    "reshape_grid",
)
# The first CUDA release whose ptxas knows each architecture as Triton names it, such as sm_90a.
_FIRST_RELEASE = {
    "sm80": (11, 0),
    "sm86": (11, 1),
    "sm87": (11, 4),
    "sm89": (11, 8),
    "sm90": (12, 0),
    "sm100": (12, 8),
    "sm101": (12, 8),
    "sm120": (12, 8),
    "sm103": (12, 9),
    "sm121": (12, 9),
    "sm110": (13, 0),
    "sm107": (13, 4),
}
_STAGES_THAT_DEPEND_ON_PTXAS = ("llir", backends.CUDA.assembly, backends.CUDA.binary)


def add_advice(detail: CompileDetail) -> None:
    """Fill in the advice on the compile's error and on its launch errors."""
    if detail.error and (advice := compile_advice(detail)):
        detail.error.advice = advice.text
    for error in detail.launch_errors:
        if advice := launch_advice(detail, error):
            error.advice = advice.text


def setup_advice(error: SetupError) -> Advice | None:
    return _SETUP.get(error.cause)


def launch_advice(detail: CompileDetail, error: LaunchError) -> Advice | None:
    if error.cause == "large_grid" and backends.of_target(detail.target) is backends.CUDA:
        return _RESHAPE_GRID
    return _SET_ALLOCATOR if error.cause == "no_allocator" else None


def compile_advice(detail: CompileDetail) -> Advice | None:
    if detail.ptxas is None or detail.stage not in _STAGES_THAT_DEPEND_ON_PTXAS:
        return None
    return ptxas_advice(detail.ptxas, str(detail.inputs.options.get("arch")), detail.inputs.environment)


def ptxas_advice(ptxas: Ptxas, arch: str, environment: Mapping[str, str]) -> Advice | None:
    """Return advice if this ptxas is too old for `arch`, which is written as in Triton's options: `sm90`."""
    needed, version = _FIRST_RELEASE.get(arch), re.fullmatch(r"(\d{1,4})\.(\d{1,4})", ptxas.version)
    if needed is None or version is None or (int(version[1]), int(version[2])) >= needed:
        return None
    text = (
        f"{ptxas.path} is ptxas {ptxas.version}, which is too old for {arch.replace('sm', 'sm_')}. "
        f"Set {ptxas.variable} to the ptxas of CUDA {needed[0]}.{needed[1]} or later."
    )
    for name, value in sorted(environment.items()):
        if name == ptxas.variable and value != ptxas.path:
            text += f" It is set to {value}, which Triton could not run."
        elif name != ptxas.variable and re.fullmatch("TRITON_PTXAS.*_PATH", name):
            text += f" {name} is set, but this Triton does not read it for this target."
    return Advice(text, "newer_ptxas", ptxas.variable)
