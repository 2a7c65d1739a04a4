"""Turns the folder or address that a Python call was given into settings."""

import os

from triton_trace.base.settings import Settings, SettingsError
from triton_trace_collector.errors import TraceError


def settings_for(where: str | os.PathLike[str] | None, token: str | None) -> Settings:
    """Return the TRITON_TRACE_ variables, with `where` as the folder or the collector if it is given."""
    try:
        if where is None:
            return Settings.from_environment(token=token)
        if os.fspath(where).lower().startswith(("http://", "https://")):
            return Settings.from_environment(endpoint=where, token=token)
        return Settings.from_environment(dir=where, token=token)._replace(endpoint=None)
    except SettingsError as error:
        raise TraceError(str(error)) from None
