"""Turns the exception of a failed compile, load or launch into span attributes."""

import traceback
from collections.abc import Sequence

from triton_trace.hooks.compiles.sources import Function
from triton_trace.journal import Attributes
from triton_trace_proto.names import compiles as names

_MAX_MESSAGE_CHARACTERS = 2000
_MAX_DIAGNOSTICS_CHARACTERS = 64_000


def error_attributes(error: BaseException, stage: str, functions: Sequence[Function] = ()) -> Attributes:
    chain = _causes(error)
    texts = [f"{type(each).__name__}: {each}" for each in chain]
    attributes: Attributes = {
        names.ERROR_TYPE: type(error).__name__,
        names.ERROR_MESSAGE: message_of(chain[-1]),
        names.ERROR_STAGE: stage,
        names.ERROR_DIAGNOSTICS: "\n\ncaused by ".join(texts)[:_MAX_DIAGNOSTICS_CHARACTERS],
    }
    # A front-end error holds a function's text and a node in it. The innermost one in the user's code is the place.
    by_text = {function.text: function for function in reversed(functions)}
    for each in chain:
        text, line = getattr(each, "src", None), getattr(getattr(each, "node", None), "lineno", None)
        if isinstance(text, str) and text in by_text and isinstance(line, int):
            attributes |= {names.ERROR_FILE: by_text[text].file, names.ERROR_LINE: by_text[text].line + line - 1}
    # Hashing a kernel refuses what it may not refer to. There the place is only in the visitor's frames.
    by_name = {function.name: function for function in reversed(functions)}
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if (
            frame.f_code.co_name.startswith("visit")
            and type(frame.f_locals.get("self")).__name__ == "DependenciesFinder"
        ):
            function = by_name.get(frame.f_locals["self"].name.rpartition(".")[2])
            if function and (line := getattr(frame.f_locals.get("node"), "lineno", None)):
                attributes |= {names.ERROR_FILE: function.file, names.ERROR_LINE: function.line + line - 1}
    if type(error).__name__ == "OutOfResources":
        attributes |= {
            names.RESOURCE_NAME: getattr(error, "name", None),
            names.RESOURCE_REQUIRED: getattr(error, "required", None),
            names.RESOURCE_LIMIT: getattr(error, "limit", None),
        }
    return attributes


def message_of(error: BaseException) -> str:
    """Returns an exception's own message, shortened."""
    return _message(error)[:_MAX_MESSAGE_CHARACTERS]


def _causes(error: BaseException) -> list[BaseException]:
    """Returns an error and its causes, outermost first. A plain __context__ is no cause: it may be unrelated."""
    chain = [error]
    while True:
        last = chain[-1]
        cause = last.__cause__
        # Triton's front end wraps an error as `raise CompilationError(…, repr(error)) from None`.
        if cause is None and last.__context__ and getattr(last, "error_message", None) == repr(last.__context__):
            cause = last.__context__
        if cause is None or any(cause is each for each in chain):
            return chain
        chain.append(cause)


def _message(error: BaseException) -> str:
    if hasattr(error, "node") and getattr(error, "error_message", None):
        return str(error.error_message)  # type: ignore[attr-defined]
    source, line = getattr(error, "src", None), getattr(getattr(error, "node", None), "lineno", None)
    if isinstance(source, str) and isinstance(line, int) and (stated := source.split("\n")[line - 1 : line]):
        return stated[0].strip()  # such as a static_assert without a message
    text = error.args[0] if isinstance(error, KeyError) and error.args else error
    return str(text).strip() or type(error).__name__
