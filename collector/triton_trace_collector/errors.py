"""Errors meant for users. Each message is one line that says what happened, to what, and what to do next."""


class TraceError(Exception):
    """An error for the user. The CLI prints it without a traceback, and the HTTP API answers with `status`."""

    status = 400
    kind = "error"  # its type in the CLI's JSON


class UsageError(TraceError):
    """The command line has an unknown flag, or a value of the wrong form."""

    kind = "usage"


class ForbiddenError(TraceError):
    status = 403
    kind = "forbidden"


class NotFoundError(TraceError):
    status = 404
    kind = "not_found"


class TooLargeError(TraceError):
    status = 413
    kind = "too_large"


class UnavailableError(TraceError):
    """A collector or store cannot be reached, or is overloaded."""

    status = 503
    kind = "unavailable"


class DiskFullError(UnavailableError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} cannot be written, since its disk is full: free some space there")
