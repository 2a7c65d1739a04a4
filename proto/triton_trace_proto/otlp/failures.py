"""Why a request did not get through, over HTTP or gRPC."""

import enum

_MAX_RETRY_AFTER_SECONDS = 600.0


class Failure(enum.Enum):
    """Classifies why a request failed. Only REFUSED and TOO_LARGE show that the data itself is the cause."""

    UNAVAILABLE = enum.auto()  # no answer, or overload: any request would fail now
    DENIED = enum.auto()  # the credential is missing or wrong
    WRONG_ADDRESS = enum.auto()  # what answers there is not the service: a 404, a redirect, a web page
    SERVER_ERROR = enum.auto()  # this request may be the cause, or not
    TOO_LARGE = enum.auto()  # its parts may get through
    REFUSED = enum.auto()  # the service does not accept this data


class SendError(Exception):
    """A request failed. The message holds no credential, and `retry_after` is the pause that the server asks for."""

    def __init__(self, message: str, failure: Failure = Failure.UNAVAILABLE, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.failure = failure
        self.retry_after = min(retry_after, _MAX_RETRY_AFTER_SECONDS)
