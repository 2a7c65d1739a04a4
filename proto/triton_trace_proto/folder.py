"""The layout of TRITON_TRACE_DIR. Standard library only.

store/                      the collector's embedded store
    replayed/<spool>/<id>   without a collector: this recipe's result is in the store, or in the outbox on its way there
    replayed/<spool>/<id>.trials  the trials that its replay proposed, and those that are done
faults.log                  the tracer's internal errors, which it kept from the job
gpu-dumps/                  the driver's core dumps, with TRITON_TRACE_GPU_FAULTS=dump
max-disk                    the latest job's TRITON_TRACE_MAX_DISK in bytes, once any has set it
spool/<host>@<destination>/ one per host and destination, with one sidecar (see Spool); `local` without an endpoint
"""

import os

LOCAL = "local"


def default_folder() -> str:
    """Return the default TRITON_TRACE_DIR. It is not in the home folder, which a cluster may lack or have on NFS."""
    for parent in (os.environ.get("TMPDIR"), "/var/tmp"):
        if parent and os.access(parent, os.W_OK):
            break
    else:
        parent = "/tmp"
    return os.path.join(os.path.abspath(parent), f"triton-trace-{os.getuid()}")


def make_private(path: str) -> None:
    """Create a folder and its missing parents with mode 700. os.makedirs sets the mode of the last one only."""
    if os.path.isdir(path):
        return
    parent = os.path.dirname(path)
    if parent and parent != path:
        make_private(parent)
    try:
        os.mkdir(path, 0o700)
    except FileExistsError:
        if not os.path.isdir(path):
            raise


def prepare(folder: str) -> None:
    """Create TRITON_TRACE_DIR. Refuse the default folder if another user owns it, since it lies in a shared place."""
    make_private(folder)
    if folder == default_folder() and os.lstat(folder).st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user; set TRITON_TRACE_DIR to a folder of your own")


def store(folder: str) -> str:
    return os.path.join(folder, "store")


def fault_log(folder: str) -> str:
    return os.path.join(folder, "faults.log")


def gpu_dumps(folder: str) -> str:
    return os.path.join(folder, "gpu-dumps")


def max_disk_record(folder: str) -> str:
    return os.path.join(folder, "max-disk")


def is_trace_folder(folder: str) -> bool:
    own = (store(folder), os.path.join(folder, "spool"), fault_log(folder), max_disk_record(folder))
    return any(map(os.path.exists, own))


def disk_usage(status: os.stat_result) -> int:
    """Return the bytes that a file takes on disk, in whole blocks. Some file systems report the blocks late."""
    return max(status.st_blocks * 512, status.st_size)


def this_host() -> str:
    return os.uname().nodename.replace("/", "_")


class Spool:
    """Names the files that the jobs of one host and one destination share with their sidecar."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.host, _, self.destination = os.path.basename(path).rpartition("@")
        self.folder = os.path.dirname(os.path.dirname(path))
        self.journals = os.path.join(path, "journals")  # a folder for each process
        self.outbox = os.path.join(path, "outbox")  # what is not yet acknowledged (see outbox.py)
        self.recipes = os.path.join(path, "recipes")  # those that wait for replay
        self.waiters = os.path.join(path, "waiters")  # a locked file for each process that waits for the sidecar
        self.interpreters = os.path.join(path, "interpreters")  # Pythons that the sidecar can move to
        self.lock_file = os.path.join(path, "sidecar.lock")
        self.log_file = os.path.join(path, "sidecar.log")
        self.drops_file = os.path.join(path, "drops.json")
        self.destination_file = os.path.join(path, "destination.json")  # the address, without credentials
        self.refused_file = os.path.join(path, "refused")  # exists while the destination refuses the credential
        self.replayed = os.path.join(store(self.folder), "replayed", os.path.basename(path))  # gone with the store

    def trials_file(self, recipe_id: str) -> str:
        return os.path.join(self.replayed, recipe_id + ".trials")

    @classmethod
    def of_this_host(cls, folder: str, destination: str = LOCAL) -> "Spool":
        return cls(os.path.join(folder, "spool", f"{this_host()}@{destination}"))

    @property
    def is_local(self) -> bool:
        """Whether the spool has no endpoint, so that reading commands move its outbox into the folder's store."""
        return self.destination == LOCAL


def visible_files(path: str) -> list[str]:
    """List a folder's names in order, without the half-written ones, which start with a dot. It may be missing."""
    try:
        return sorted(name for name in os.listdir(path) if not name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []


def spools(folder: str) -> list[Spool]:
    root = os.path.join(folder, "spool")
    try:
        return [Spool(os.path.join(root, name)) for name in sorted(os.listdir(root)) if "@" in name]
    except (FileNotFoundError, NotADirectoryError):
        return []
