"""Mirrors: a local copy of a folder's store, used when the folder is read-only or on a network file system."""

import contextlib
import logging
import os
import re
import shutil
import tempfile
from pathlib import Path

from triton_trace_collector.errors import UnavailableError
from triton_trace_proto import folder as layout
from triton_trace_proto import ids

_NETWORK_FILE_SYSTEMS = re.compile(
    r"nfs\d?|cifs|smb\d?|lustre|gpfs|beegfs|ceph|wekafs|panfs|afs|fuse\.(sshfs|glusterfs|ceph-fuse|juicefs|gcsfuse|s3fs)"
)
_COPY_ATTEMPTS = 3
_log = logging.getLogger("triton_trace_collector")


def is_needed(folder: str) -> bool:
    parts = [folder, layout.store(folder), *(spool.outbox for spool in layout.spools(folder) if spool.is_local)]
    read_only = any(os.path.exists(part) and not os.access(part, os.W_OK) for part in parts)
    return read_only or _NETWORK_FILE_SYSTEMS.fullmatch(file_system(folder)) is not None


def file_system(path: str) -> str:
    """Return the type of the file system that holds the path, such as `nfs4`, or "" if it is not known."""
    try:
        mounts = [line.split() for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines()]
    except OSError:
        return ""
    real = Path(os.path.realpath(path))
    kinds = {point.replace("\\040", " "): kind for _, point, kind, *_ in mounts}  # the last mount on a point holds
    return next((kinds[str(parent)] for parent in (real, *real.parents) if str(parent) in kinds), "")


def prepare(folder: str) -> str:
    """Return the path of the folder's mirror. A new copy is made whenever the folder's own store has changed."""
    home = layout.default_folder()
    layout.prepare(home)
    mirrors = Path(home, "mirrors", ids.digest(os.fsencode(os.path.realpath(folder)))[:16])
    layout.make_private(str(mirrors))
    for _ in range(_COPY_ATTEMPTS):
        files, state = _state(folder)
        if (mirrors / state).is_dir():
            return str(mirrors / state)
        with tempfile.TemporaryDirectory(dir=mirrors, prefix=".") as scratch:
            copy = Path(scratch, state)
            copy.mkdir(0o700)
            for file in files:
                Path(shutil.copyfile(file, copy / file.name)).chmod(0o600)
            if _state(folder)[1] == state and not (mirrors / state).is_dir():
                for outdated in mirrors.glob("[!.]*"):
                    _retire(outdated, folder)
                return str(copy.rename(mirrors / state))
    raise UnavailableError(f"the store in {folder} keeps changing: read it through the collector that writes it")


def keep(mirror: str) -> None:
    """Mark a mirror as holding data that its folder lacks, with a link that also makes it a trace folder."""
    with contextlib.suppress(FileExistsError):
        os.symlink(".", layout.store(mirror))


def _retire(mirror: Path, folder: str) -> None:
    """Delete an outdated mirror, unless it holds data of its own."""
    if (mirror / "retention.json").exists():  # a `serve` of release 0.1 wrote here
        keep(str(mirror))
    if os.path.islink(layout.store(str(mirror))):
        _log.warning("The store in %s has changed. Read what was sent or imported before with --dir %s", folder, mirror)
    else:
        shutil.rmtree(mirror, ignore_errors=True)


def _state(folder: str) -> tuple[list[Path], str]:
    """Return the store's database files, and a hash that changes when they do."""
    store = Path(layout.store(folder))
    files = sorted([*store.glob("*.db"), *store.glob("*.db-wal")])
    facts = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    # The inode tells a new folder from an earlier one of the same name.
    return files, ids.derived_trace_id(os.stat(folder).st_ino, *facts)[:16]
