"""What a reason says in a sentence, and its cure where the data supports one."""

import msgspec

from triton_trace_collector.analysis.recompiles.arguments import is_integer, parameter
from triton_trace_collector.analysis.recompiles.differences import (
    GENERATED_ANEW,
    IN_FILE,
    TUNING_OPTIONS,
    UNSET,
    Variant,
)
from triton_trace_collector.model.compiles import Reason

_FRONTENDS_WITH_JIT = (None, "jit", "gluon")


def sentence(reason: Reason) -> str:
    name, before, after = reason.name, reason.before, reason.after
    if reason.kind == "first":
        return "it is the first compile of this kernel on record"
    if reason.kind == "cache":
        return str(after)
    if reason.kind == "specialization":
        return f"{name} is {after}"
    if reason.kind == "source" and _moved(reason):
        return f"{name} moved from {before} to {after}"
    if files := _two_files(reason):
        return f"{name} in {files[1]} has other text than {name} in {files[0]}"
    if reason.kind == "source":
        return f"{name} was edited" if before else str(after)
    if reason.kind == "environment" and UNSET in (before, after):
        return f"{name} was set to {after}" if before == UNSET else f"{name} is no longer set"
    subject = {"option": f"the option {name}", "target": "the target"}.get(reason.kind, name)
    return f"{'Triton' if name == 'triton' and reason.kind == 'version' else subject} changed from {before} to {after}"


def sentences(reasons: list[Reason]) -> str:
    return ", and ".join(map(sentence, reasons))


def advised(
    reasons: list[Reason], after: Variant, identical: bool | None, tuned: frozenset[str] = frozenset()
) -> list[Reason]:
    """`tuned` names what the autotuner that asked for the compile sets."""
    return [
        msgspec.structs.replace(
            reason,
            advice="The autotuner tried this config. Fewer configs mean fewer compiles."
            if reason.name in tuned and reason.kind in ("constexpr", "option")
            else _cure(reason, after, identical),
        )
        for reason in reasons
    ]


def _cure(reason: Reason, after: Variant, identical: bool | None) -> str | None:
    if reason.after == GENERATED_ANEW:
        return "TORCH_LOGS=recompiles shows why the model was compiled again."
    if _two_files(reason):
        return "If these are two kernels that only share a name, no time was lost."
    if reason.kind == "environment":
        return f"{reason.name} is part of Triton's cache key. Set it alike in all runs that share a cache."
    if reason.kind == "version":
        return "No cache entry survives this change. Fill the cache with the versions that the job runs."
    if reason.kind == "source" and _moved(reason):
        return "The line number is part of Triton's cache key. Kernels in a file of their own move less often."
    if reason.kind == "option" and identical and reason.name in TUNING_OPTIONS:  # others can change the launch
        return f"These values of {reason.name} give the same code: pass one."
    # Other front ends choose types and specializations themselves, and ignore the decorator's settings.
    if after.compile.frontend in _FRONTENDS_WITH_JIT and reason.name:
        return _argument_cure(reason, reason.name, after, identical)
    return None


def _argument_cure(reason: Reason, name: str, after: Variant, identical: bool | None) -> str | None:
    words = f"{reason.before} {reason.after}"
    if reason.kind == "constexpr":
        if name in after.inputs.globals:
            return f"The global {name} is part of Triton's cache key." + (
                " These values give the same code." if identical else ""
            )
        if " at 0x" in words:
            return f"Triton keys on the text of {name}, which holds an address. Pass a value with a repr of its own."
        if f"constexpr[{reason.before}]" == reason.after or f"constexpr[{reason.after}]" == reason.before:
            return f"Triton tells a value from the same in tl.constexpr(). Pass {name} in one form."
        is_number = all((value or "").lstrip("-").isdigit() for value in (reason.before, reason.after))
        if identical:
            instead = ", or pass it without tl.constexpr" * is_number
            return f"These values of {name} give the same code. Remove it if the kernel does not need it{instead}."
        if identical is not None and is_number:
            return f"Each value of {name} is a compile. If it follows the input's size, round it up to a few values."
        return None
    if parameter(name) != name:
        # Triton specializes the elements of a tuple whatever the decorator says.
        return (
            f"Pass it outside the tuple {parameter(name)}, where do_not_specialize can reach it."
            if reason.kind == "specialization"
            else None
        )
    if reason.kind == "dtype":
        if is_integer(reason.before) and is_integer(reason.after) and "i64" in words and "u64" not in words:
            return f"Triton widens an integer from 2**31 on. Declare `{name}: tl.int64` to get one width for all."
        return None
    if reason.kind != "specialization":
        return None
    cost = "The code is the same either way." if identical else "The one variant that remains may be slower."
    if "aligned" in words:
        return (
            f"Pass a tensor that starts on a 16-byte boundary (a slice may not; its clone() does), "
            f'or use @triton.jit(do_not_specialize_on_alignment=["{name}"]). {cost}'
        )
    if "2 GB" in words:
        return f'Use @triton.jit(do_not_specialize=["{name}"]), which gives up buffer operations on it. {cost}'
    if "divisible" in words or "equal to 1" in words:
        return f'Use @triton.jit(do_not_specialize=["{name}"]). {cost}'
    return None


def _two_files(reason: Reason) -> list[str]:
    files = [(text or "").partition(IN_FILE)[2] for text in (reason.before, reason.after)]
    return files if reason.kind == "source" and all(files) else []


def _moved(reason: Reason) -> bool:
    return (reason.before or "").startswith("line ")
