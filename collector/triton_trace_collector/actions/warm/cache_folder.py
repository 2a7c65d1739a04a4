"""Writes into a Triton cache that running jobs may be using. It replaces only what Triton could not use."""

import contextlib
import functools
import json
import os
import re
import shutil
from collections.abc import Mapping

from triton_trace.hooks.compiles.cache_entries import binary_damage
from triton_trace_collector.model.warm import Cause
from triton_trace_proto import backends, warmed_cache

_FILE_NAME = re.compile(r"[^/\0.][^/\0]{0,199}")


class NotWarmedError(Exception):
    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause: Cause = cause


class CacheFolder:
    """The cache at `path`. Its entries list their files under `used_at`, if that is given."""

    def __init__(self, path: str, used_at: str | None) -> None:
        self.path, self.used_at = path, used_at or path
        self._keeps_other_paths = used_at is None
        os.makedirs(path, exist_ok=True)

    def whole_entry(self, key: str, name: str) -> dict[str, str] | None:
        """Return the paths that a compile's entry lists, if all its files are in its folder and undamaged."""
        try:
            listed = json.loads(self.read(key, _group_file(name)) or b"")["child_paths"]
            is_whole = f"{name}.json" in listed and all(is_usable(file, self.read(key, file)) for file in listed)
            has_binary = any(file.rpartition(".")[2] in backends.BINARY_STAGES for file in listed)
            return {file: os.fspath(path) for file, path in listed.items()} if is_whole and has_binary else None
        except (ValueError, LookupError, TypeError, AttributeError, NotWarmedError):
            return None

    def repoint(self, key: str, name: str, listed: Mapping[str, str]) -> bool:
        """Make a whole entry list its files where they will be. Return False if it did so already."""
        if listed == self._paths(key, listed) or (
            self._keeps_other_paths and all(map(os.path.exists, listed.values()))
        ):
            return False
        self.write(key, _group_file(name), self._group(key, listed))
        return True

    def write_entry(self, key: str, name: str, files: Mapping[str, bytes]) -> None:
        """Write a compile's files. Triton finds the entry by its group file, so that comes last."""
        files = {**files, _group_file(name): self._group(key, files)}
        if not self._add_folder(_folder_name(key), {_file_name(file): content for file, content in files.items()}):
            for file, content in files.items():
                self.write(key, file, content)

    def read(self, key: str, file: str) -> bytes | None:
        path = os.path.join(self.path, _folder_name(key), _file_name(file))
        with contextlib.suppress(OSError):
            if os.path.isfile(path):
                with open(path, "rb") as opened:
                    return opened.read()
        return None

    def write(self, key: str, file: str, content: bytes) -> None:
        self._replace(_folder_name(key), _file_name(file), content)

    def write_manifest(self, job: str, content: bytes) -> None:
        folder, file = os.path.split(warmed_cache.manifest_path("", job))
        self._replace(folder, file, content, 0o644)  # `preload` refuses one that others can change

    def _paths(self, key: str, files: Mapping[str, object]) -> dict[str, str]:
        return {file: os.path.join(self.used_at, _folder_name(key), file) for file in files}

    def _group(self, key: str, files: Mapping[str, object]) -> bytes:
        return json.dumps({"child_paths": self._paths(key, files)}).encode()

    def _add_folder(self, folder: str, files: Mapping[str, bytes]) -> bool:
        """Put a whole folder in place with one rename, which is quicker. Return False if its name is taken."""
        path, temporary = os.path.join(self.path, folder), os.path.join(self.path, _temporary_name())
        if os.path.lexists(path):
            return False
        os.mkdir(temporary)
        try:
            for file, content in files.items():
                with open(f"{temporary}/{file}", "xb") as opened:
                    opened.write(content)
            os.rename(temporary, path)
        except BaseException as error:
            shutil.rmtree(temporary, ignore_errors=True)
            if isinstance(error, OSError) and os.path.lexists(path):  # a job has begun this entry meanwhile
                return False
            raise
        return True

    def _replace(self, folder: str, file: str, content: bytes, mode: int = 0o666) -> None:
        """Put a file in place atomically. No link is followed, since one could lead out of the cache."""
        path, temporary = os.path.join(self.path, folder), _temporary_name()
        with contextlib.suppress(FileExistsError):
            os.mkdir(path)
        parent = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent), "wb") as opened:
                opened.write(content)
            os.replace(temporary, file, src_dir_fd=parent, dst_dir_fd=parent)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(temporary, dir_fd=parent)
            raise
        finally:
            os.close(parent)


def is_usable(file: str, content: bytes | None) -> bool:
    """Return whether a file of a cache is there, and is whole as far as its format shows."""
    extension = file.rpartition(".")[2]
    if not content:
        return False
    if extension in (*backends.BINARY_STAGES, "so"):
        return binary_damage(content) is None
    try:
        return extension != "json" or isinstance(json.loads(content), dict)
    except (ValueError, RecursionError):
        return False


def _temporary_name() -> str:
    return f".warm-{os.urandom(8).hex()}"


def _group_file(name: str) -> str:
    return f"__grp__{name}.json"


@functools.lru_cache(maxsize=64)
def _folder_name(key: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", key):
        raise NotWarmedError("invalid", "Its key is not a SHA-256.")
    return warmed_cache.entry_folder(key)


def _file_name(name: str) -> str:
    if not _FILE_NAME.fullmatch(name):
        raise NotWarmedError("invalid", f"{name[:200]!r} cannot be the name of a file in a cache.")
    return name
