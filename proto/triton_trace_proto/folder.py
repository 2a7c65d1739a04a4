"""The layout of TRITON_TRACE_DIR. Standard library only.

store/                      the collector's embedded store
    replayed/<spool>/<id>   without a collector: this recipe's result is in the store, or in the outbox on its way there
faults.log                  errors that the tracer kept from the job
max-disk                    the latest job's TRITON_TRACE_MAX_DISK in bytes, once any has set it
spool/<host>@<destination>/ one per host and destination, with one sidecar; `local` when there is no endpoint
    journals/<process>/     a process's segments, and the file whose lock says that it lives
    outbox/                 what is not yet acknowledged (see outbox.py)
    recipes/                recipes that wait for replay
"""

import os

LOCAL = "local"


def default_folder() -> str:
    """Not under the home folder: on a cluster that is often missing, or on NFS."""
    for parent in (os.environ.get("TMPDIR"), "/var/tmp"):
        if parent and os.access(parent, os.W_OK):
            break
    else:
        parent = "/tmp"
    return os.path.join(os.path.abspath(parent), f"triton-trace-{os.getuid()}")


def make_private(path: str) -> None:
    """Creates a folder and its missing parents for this user alone; os.makedirs would do so for the last one only."""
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
    """Creates TRITON_TRACE_DIR. The default lies in a shared place, where another user could have taken its name."""
    make_private(folder)
    if folder == default_folder() and os.lstat(folder).st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user; set TRITON_TRACE_DIR to a folder of your own")


def store(folder: str) -> str:
    return os.path.join(folder, "store")


def fault_log(folder: str) -> str:
    return os.path.join(folder, "faults.log")


def max_disk_record(folder: str) -> str:
    return os.path.join(folder, "max-disk")


def is_trace_folder(folder: str) -> bool:
    own = (store(folder), os.path.join(folder, "spool"), fault_log(folder), max_disk_record(folder))
    return any(map(os.path.exists, own))


def disk_usage(status: os.stat_result) -> int:
    """The bytes that a file takes on disk: whole blocks. Some file systems report its blocks only later."""
    return max(status.st_blocks * 512, status.st_size)


def this_host() -> str:
    return os.uname().nodename.replace("/", "_")


class Spool:
    def __init__(self, path: str) -> None:
        self.path = path
        self.host, _, self.destination = os.path.basename(path).rpartition("@")
        self.folder = os.path.dirname(os.path.dirname(path))
        self.journals = os.path.join(path, "journals")
        self.outbox = os.path.join(path, "outbox")
        self.recipes = os.path.join(path, "recipes")
        self.replayed = os.path.join(store(self.folder), "replayed", os.path.basename(path))  # gone with the store

    @classmethod
    def of_this_host(cls, folder: str, destination: str = LOCAL) -> "Spool":
        return cls(os.path.join(folder, "spool", f"{this_host()}@{destination}"))

    @property
    def is_local(self) -> bool:
        """True when its outbox is the output, which reading commands take into the store."""
        return self.destination == LOCAL


def spools(folder: str) -> list[Spool]:
    root = os.path.join(folder, "spool")
    try:
        return [Spool(os.path.join(root, name)) for name in sorted(os.listdir(root)) if "@" in name]
    except (FileNotFoundError, NotADirectoryError):
        return []
