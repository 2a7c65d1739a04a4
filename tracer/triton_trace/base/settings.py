"""Every setting: each is a TRITON_TRACE_ variable and a keyword of enable()."""

import fnmatch
import os
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from triton_trace.base import values
from triton_trace_proto import endpoints, folder, quantities

PREFIX = "TRITON_TRACE_"
# Read at interpreter start or by the CLI, or tritonparse's.
_OTHER_VARIABLES = ("ENABLE", "TARGET", "WRITE_TOKEN", "LAUNCH", "COMPRESSION", "GZIP", "FOLDER", "TEST_")


class SettingsError(ValueError):
    """Raised for a setting with an invalid value. The message is one line."""


_PARSERS: dict[str, Callable[[str], Any]] = {
    "dir": values.path,
    "endpoint": endpoints.base_url,
    "token": values.token,
    "job": str.strip,
    "passes": lambda text: values.choice(text, "replay", "inline", "off"),
    "timing": lambda text: values.choice(text, "sampled", "count", "exact", "off"),
    "gpu_faults": lambda text: values.choice(text, "launches", "dump", "off"),
    "after_warm": lambda text: values.one_of(text, "record", "warn", "raise"),
    "kernels": values.globs,
    "inline_ir": quantities.size,
    "exit_wait": quantities.seconds,
    "max_disk": quantities.size,
    "command_values": values.switch,
    "debug": values.switch,
    "replay_processes": values.count,
}


class Settings(NamedTuple):
    dir: str
    endpoint: str | None = None
    token: str | None = None
    job: str | None = None
    passes: Literal["replay", "inline", "off"] = "replay"
    timing: Literal["sampled", "count", "exact", "off"] = "sampled"
    gpu_faults: Literal["launches", "dump", "off"] = "launches"
    after_warm: Literal["record", "warn", "raise"] = "record"
    kernels: tuple[str, ...] = ()
    inline_ir: int = 0
    exit_wait: float = 5.0
    max_disk: int = 2 << 30
    command_values: bool = False
    debug: bool = False
    replay_processes: int | None = None

    @property
    def location(self) -> str:
        """Where the traces are read: the collector's address, or else the folder."""
        return self.endpoint or self.dir

    @classmethod
    def from_environment(cls, **keywords: object) -> "Settings":
        """Reads the variables, overridden by keywords that are not None. Raises SettingsError for a bad value."""
        settings, problems = cls.lenient(keywords)
        if problems:
            raise SettingsError(problems[0])
        return settings

    @classmethod
    def lenient(cls, keywords: Mapping[str, object]) -> "tuple[Settings, list[str]]":
        """Like `from_environment`, but a bad variable gets its default, and a message in the returned list."""
        parsed: dict[str, Any] = {}
        for name, value in keywords.items():
            if name not in _PARSERS:
                raise SettingsError(f"{name!r} is not a setting; the settings are {', '.join(_PARSERS)}")
            if value is not None:
                parsed |= _parse(name, _as_text(value), label=name)
        problems = []
        for name in _PARSERS:
            if keywords.get(name) is None:
                variable = PREFIX + name.upper()
                try:
                    parsed |= _parse(name, os.environ.get(variable, ""), label=variable)
                except SettingsError as error:
                    problems.append(str(error))
        return cls(**{"dir": folder.default_folder(), **parsed}), problems

    def as_environment(self) -> dict[str, str]:
        """The variables that give a child process these settings. An empty one means the default."""
        return {PREFIX + name.upper(): _as_text(value) for name, value in zip(self._fields, self, strict=True)}

    def traces(self, kernel: str) -> bool:
        """Returns whether KERNELS selects this kernel: it matches no `!glob`, and a plain glob if there is any."""
        if not self.kernels:
            return True
        excluded = [glob[1:] for glob in self.kernels if glob[0] in "!-"]
        included = [glob for glob in self.kernels if glob[0] not in "!-"] or ["*"]
        return any(fnmatch.fnmatchcase(kernel, glob) for glob in included) and not any(
            fnmatch.fnmatchcase(kernel, glob) for glob in excluded
        )

    def __repr__(self) -> str:
        shown = {**self._asdict(), "token": self.token and "…"}
        return f"Settings({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


def misspelled_variables() -> list[str]:
    """Returns a message for each of the `misspellings`."""
    return [f"{name} is not a setting (did you mean {meant}?)" for name, meant in misspellings().items()]


def misspellings() -> dict[str, str]:
    """Maps each unknown TRITON_TRACE_ variable whose name is close to a setting's to that setting's variable."""
    known = [name.upper() for name in _PARSERS]
    suffixes = [name.removeprefix(PREFIX) for name in os.environ if name.startswith(PREFIX)]
    unknown = [name for name in suffixes if name not in known and not name.startswith(_OTHER_VARIABLES)]
    if not unknown:
        return {}
    import difflib

    return {
        PREFIX + name: PREFIX + close
        for name in unknown
        for close in difflib.get_close_matches(name, known, n=1, cutoff=0.7)
    }


def _parse(name: str, text: str, *, label: str) -> dict[str, Any]:
    try:
        return {name: _PARSERS[name](text)} if text.strip() else {}
    except ValueError as error:
        raise SettingsError(f"{label} {error}") from None


def _as_text(value: object) -> str:
    if isinstance(value, (list, tuple, set, frozenset)):
        return ",".join(map(str, value))
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return "" if value is None else str(value)
