"""Reads the list that `warm` left in a cache, and checks who wrote it."""

import json
import os

from triton_trace.preloading.outcomes import LeftOutError
from triton_trace_proto import warmed_cache
from triton_trace_proto.warmed_cache import Manifest, ManifestChoice, ManifestKernel


def read_manifest(cache: str, job: str, *, trust: bool) -> Manifest:
    path = warmed_cache.manifest_path(cache, job)
    advice = "Run `triton-trace warm` for the job with this --cache, or set TRITON_CACHE_DIR to the warmed cache."
    try:
        with open(path, "rb") as file:
            status, fields = os.fstat(file.fileno()), json.load(file)
        if fields["format"] != warmed_cache.MANIFEST_FORMAT:
            raise ValueError("another release of triton-trace wrote it")
        fields["kernels"] = [ManifestKernel(**each) for each in fields["kernels"]]
        fields["choices"] = [ManifestChoice(**each) for each in fields["choices"]]
        manifest = Manifest(**fields)
    except FileNotFoundError:
        raise LeftOutError("not_warmed", f"The cache {cache} was not warmed for the job {job!r}. {advice}") from None
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise LeftOutError("not_warmed", f"{path} cannot be read ({error}). {advice}") from None
    if not trust and (doubt := _doubt(manifest, status)):
        raise LeftOutError(
            "untrusted",
            f"{doubt}. Preloading imports the modules that it names and loads its binaries. If you trust who could "
            "have written it, as in your own image, pass trust=True.",
        )
    return manifest


def _doubt(manifest: Manifest, status: os.stat_result) -> str | None:
    if (manifest.host, manifest.uid, status.st_uid) != (os.uname().nodename, os.getuid(), os.getuid()):
        return (
            f"The cache was warmed by the user {manifest.uid} on the host {manifest.host!r}, and its list belongs to "
            f"the user {status.st_uid}"
        )
    return "Other users can change the cache's list" if status.st_mode & 0o022 else None
