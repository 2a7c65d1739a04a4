"""File locks that show whether a process is alive. A pid would not do: it can be reused, or be in another namespace."""

import contextlib
import fcntl
import os

_FIRST_FREE = 3


class OwnedFile:
    """An open file descriptor that is closed in forked children, and detects if the job closed and reused it."""

    def __init__(self, path: str, flags: int) -> None:
        self.fd = os.open(path, flags | os.O_CREAT, 0o600)
        if self.fd < _FIRST_FREE:  # the job has closed a standard stream, and its libraries would print into this file
            stream = self.fd
            try:
                self.fd = fcntl.fcntl(stream, fcntl.F_DUPFD_CLOEXEC, _FIRST_FREE)
            finally:
                os.close(stream)
        status = os.fstat(self.fd)
        self._identity = (status.st_dev, status.st_ino)
        _open_files.add(self)

    def links(self) -> int | None:
        """Return the file's link count, or None if the descriptor no longer refers to our file."""
        try:
            status = os.fstat(self.fd)
        except OSError as error:
            if error.errno is None:  # the TimeoutError of a job's signal handler
                raise
            return None
        return status.st_nlink if (status.st_dev, status.st_ino) == self._identity else None

    def close(self) -> None:
        _open_files.discard(self)
        if self.links() is not None:
            with contextlib.suppress(OSError):
                os.close(self.fd)
        self.fd = -1


_open_files: set[OwnedFile] = set()


def _close_all() -> None:
    for file in list(_open_files):
        file.close()


os.register_at_fork(after_in_child=_close_all)


def try_lock(path: str) -> OwnedFile | None:
    """Take an exclusive lock on a file, or return None if another process holds it."""
    file = OwnedFile(path, os.O_RDWR)
    try:
        fcntl.flock(file.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        file.close()
        if isinstance(error, BlockingIOError):
            return None
        raise
    return file


def create_locked(path: str, content: bytes) -> OwnedFile:
    """Create a file that is locked from the moment it appears, since an unlocked one means a dead owner."""
    partial = os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.partial")
    file = try_lock(partial)
    if file is None:
        raise FileExistsError(partial)
    try:
        os.write(file.fd, content)
        os.rename(partial, path)
    except OSError:
        file.close()
        with contextlib.suppress(OSError):
            os.unlink(partial)
        raise
    return file


def is_locked(path: str) -> bool:
    try:
        fd = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return False
    try:
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(fd)
    return False
