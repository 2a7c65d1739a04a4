"""Names source files as a repository does, so that two checkouts give the same names. It reads the user's own disk."""

import functools
import os
import re
from pathlib import Path, PurePosixPath

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/")


class RepositoryPaths:
    """Turns the absolute paths of a trace into paths from the root of their checkout."""

    def __init__(self) -> None:
        self._root_of = functools.cache(_root_of)

    def relative(self, file: str) -> str:
        """Return a file's path in its checkout or its installed package, or else its name alone."""
        path = PurePosixPath(file)
        if not path.is_absolute():
            return file
        if installed := _INSTALLED.match(file):
            return file[installed.end() :]
        if root := self._root_of(Path(path.parent)):
            return str(path.relative_to(root))
        # The job ran in a container or on another host, so look for the file in the checkout that we are in.
        if root := self._root_of(Path.cwd()):
            for start in range(1, len(path.parts)):
                if os.path.isfile(root.joinpath(*path.parts[start:])):
                    return "/".join(path.parts[start:])
        return path.name


def _root_of(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)
