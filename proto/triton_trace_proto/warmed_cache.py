"""The names in a Triton cache, and the list that `warm` leaves there for `preload`. Standard library only."""

import base64
import hashlib
import os
from dataclasses import dataclass
from typing import Any, Literal

from triton_trace_proto.names import launches

MANIFEST_FORMAT = 1
MAX_NAME = 150  # Triton cuts a kernel's name to this length in file names
# These describe an autotuning's choice. Its other attributes describe the run in which it was measured.
CHOICE_ATTRIBUTES = (
    *(launches.CHOICE, launches.CACHE_KEY, launches.UNCACHEABLE, launches.NO_GPU),
    *(launches.KEY_NAMES, launches.RESET_TO_ZERO, launches.RESTORE_VALUE),
)

Uncacheable = Literal["pre_hook", "empty_key", "not_json", "own_run"]
"""Why Triton's tuning cache cannot hold an autotuner's choice."""


def entry_folder(key: str) -> str:
    """Return the name of the folder in which Triton keeps the entry with this hex key."""
    return base64.b32encode(bytes.fromhex(key)).decode().rstrip("=")


def choice_file(kernel: str, *, no_gpu: bool) -> str:
    """Return the name of a tuning cache's file. Triton never reads that of a choice which was made without a GPU."""
    return kernel[:MAX_NAME] + (".no-gpu" if no_gpu else "") + ".autotune.json"


def manifest_path(cache: str, job: str) -> str:
    name = hashlib.sha256(job.encode(errors="backslashreplace")).hexdigest()[:32]
    return os.path.join(cache, "triton-trace", f"{name}.json")


@dataclass(kw_only=True)
class SavedChoice:
    """What a job records about an autotuner's choice, so that another process can make it without measuring."""

    module: str
    function: str  # its qualified name
    tuner: str  # a digest of Triton's build, the GPU, the source, the key's names, the configs and their pruning
    key: Any  # the key in the autotuner's memory, as hooks/encoded_values.py writes it
    index: int | None  # of the config among the declared ones. None if pruning made it.
    fields: dict[str, Any] | None  # the arguments of triton.Config, if JSON can hold them


@dataclass(kw_only=True)
class ManifestKernel:
    """One kernel to put under one key of its function's in-memory cache."""

    kernel: str
    hash: str
    target: str | None
    triton_build: str | None
    frontend: str | None
    source_digests: list[str]
    unkeyed: str | None  # the attribute SOURCE_UNKEYED
    specialization: str | None  # the attribute SPECIALIZATION


@dataclass(kw_only=True)
class ManifestChoice:
    """One autotuning's result. It has those attributes of its spans that `preload` uses or records again."""

    attributes: dict[str, Any]
    configs: list[dict[str, Any]]
    winner_hash: str | None


@dataclass(kw_only=True)
class Manifest:
    """What `warm` put into a cache for one job, and who ran it."""

    format: int = MANIFEST_FORMAT
    job: str
    host: str
    uid: int
    kernels: list[ManifestKernel]
    choices: list[ManifestChoice]
    not_warmed: list[tuple[str, str]]  # a kernel's name, and why `warm` left something of it out
