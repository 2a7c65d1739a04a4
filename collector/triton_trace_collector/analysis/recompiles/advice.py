"""Advice on how to avoid a recompile, and the finding that reports it."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from triton_trace_collector.analysis.recompiles.arguments import parameter
from triton_trace_collector.analysis.recompiles.specialized_code import Loss
from triton_trace_collector.analysis.recompiles.variants import TUNING_OPTIONS, Variant
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.reasons import Reason
from triton_trace_collector.model.remedies import Remedy

# Other front ends choose types and specializations themselves, and ignore the decorator's settings.
_FRONTENDS_WITH_JIT = (None, "jit", "gluon")


def with_advice(
    reasons: list[Reason],
    after: Variant,
    identical: bool | None,
    losses: Mapping[str, Loss],
    tuned: Collection[str] = (),
) -> list[Reason]:
    """Return the reasons, each with advice where the record supports some.

    `identical` says whether the two compiles gave the same code. `losses` says, by argument, what the code loses
    without its specialization. `tuned` names what the compile's autotuner sets.
    """
    advised = [_advise(reason, after, identical, losses.get(reason.name or ""), tuned) for reason in reasons]
    return advised if identical or len(reasons) == 1 else list(map(_spare_strides, advised))


def _spare_strides(reason: Reason) -> Reason:
    """Take back untried advice to give up a 1, where other changes hide what that costs. It may be a stride."""
    if reason.cause == "equal_to_1" and reason.remedy == "do_not_specialize" and not reason.checked:
        return _add(reason, None, f"If {reason.name} is a stride, keep both variants, or pass contiguous tensors.")
    return reason


def as_finding(reasons: list[Reason], after: Variant, title: str) -> Finding:
    """Return one finding with the advice of all these reasons, located at the kernel's definition."""
    advised = [reason for reason in reasons if reason.advice]
    remedy = next((reason.remedy for reason in advised if reason.remedy), None)
    definition = after.definition if after.compile.frontend != "inductor" else None
    return Finding(
        kind="cache" if reasons[0].kind == "cache" else "recompile",
        severity="info" if remedy in (None, "fewer_configs") else "warning",
        title=title,
        kernel=after.compile.kernel,
        name=cause_names(reasons),
        file=definition.file if definition else None,
        line=definition.line if definition else None,
        advice=" ".join(dict.fromkeys(str(reason.advice) for reason in advised)) or None,
        remedy=remedy,
        checked=bool(advised) and all(reason.checked for reason in advised),
    )


def cause_names(reasons: list[Reason]) -> str:
    """List what the reasons blame, as in `n, num_warps, the source of helper`."""
    names = (f"the source of {reason.name}" if reason.kind == "source" else str(reason.name) for reason in reasons)
    return ", ".join(dict.fromkeys(names))


def _advise(
    reason: Reason, after: Variant, identical: bool | None, loss: Loss | None, tuned: Collection[str]
) -> Reason:
    """Return the reason with the advice for its kind and cause, or unchanged if there is none."""
    name = reason.name or ""
    match reason.kind, reason.cause:
        case "constexpr" | "option", _ if name in tuned:
            return _add(reason, "fewer_configs", "The autotuner set this value. Fewer configs mean fewer compiles.")
        case "source", "regenerated":
            return _add(reason, None, "TORCH_LOGS=recompiles shows why the model was compiled again.")
        case "source", "same_name":
            return _add(reason, None, "If these are two kernels that only share a name, no time was lost.")
        case "source", "line_moved":
            advice = "The line number is part of Triton's cache key. Kernels in a file of their own move less often."
            return _add(reason, "own_file", advice)
        case "environment", _:
            advice = f"{name} is part of Triton's cache key. Give it the same value in all runs that share a cache."
            return _add(reason, "same_environment", advice)
        case "version", _:
            advice = (
                "No cache entry survives this change. Fill the cache with the versions that the job runs: "
                "`triton-trace warm` does that from a trace with them."
            )
            return _add(reason, "fill_cache", advice)
        case "option", _ if identical and name in TUNING_OPTIONS:  # other options can change the launch
            return _add(reason, "one_value", f"These values of {name} give the same code: pass one.", checked=True)
        case _ if after.compile.frontend not in _FRONTENDS_WITH_JIT:
            return reason
        case "constexpr", _:
            return _advise_on_constexpr(reason, name, identical)
        case "specialization", _ if loss and loss.words:
            return _advise_on_keeping_specialization(reason, name, loss)
        case "specialization", _:
            return _advise_on_specialization(reason, name, identical, is_as_good=loss is not None)
        case "dtype", "integer_width" if parameter(name) == name:
            advice = f"Triton widens an integer from 2**31 on. Declare `{name}: tl.int64` to get one width for all."
            return _add(reason, "declare_int64", advice)
    return reason


def _advise_on_constexpr(reason: Reason, name: str, identical: bool | None) -> Reason:
    is_number = all((value or "").removeprefix("-").isdecimal() for value in (reason.before, reason.after))
    match reason.cause:
        case "global":
            same_code = " These values give the same code." if identical else ""
            return _add(reason, None, f"The global {name} is part of Triton's cache key.{same_code}")
        case "address":
            advice = f"Triton keys on the text of {name}, which holds an address. Pass a value with a repr of its own."
            return _add(reason, "define_repr", advice)
        case "wrapped":
            advice = f"Triton compiles again when a value is wrapped in tl.constexpr(). Pass {name} in one form."
            return _add(reason, "one_value", advice)
        case _ if identical:
            instead = ", or pass it without tl.constexpr" if is_number else ""
            advice = f"These values of {name} give the same code. Remove it if the kernel does not need it{instead}."
            return _add(reason, "remove_constexpr", advice, checked=True)
        case _ if identical is False and is_number and not _are_powers_of_two(reason):
            advice = f"Each value of {name} is a compile. If it follows the input's size, round it up to a few values."
            return _add(reason, "round_constexpr", advice)
    return reason


def _are_powers_of_two(reason: Reason) -> bool:
    """Return whether a constexpr's two values are already rounded, or are a switch of 0 and 1."""
    return all(len(value or "") < 20 and int(value or 0).bit_count() <= 1 for value in (reason.before, reason.after))


def _advise_on_keeping_specialization(reason: Reason, name: str, loss: Loss) -> Reason:
    """Advise calls that all get the specialized variant, since the other one's code is worse."""
    words = loss.words
    otherwise = f"Otherwise the code has {words}."
    match reason.cause:
        case "divisibility":
            advice = f"Pad the rows or the data, so that {name} is always a multiple of 16. {otherwise}"
            return _add(reason, "pad", advice, checked=loss.is_certain)
        case "alignment":
            advice = f"Pass a tensor that starts on a 16-byte boundary, as a clone() does. {otherwise}"
            return _add(reason, "align", advice, checked=loss.is_certain)
        case "equal_to_1":
            advice = f"Keep both variants, or if {name} is a stride, pass contiguous tensors: one for all has {words}."
            return _add(reason, None, advice)
    return reason


def _advise_on_specialization(reason: Reason, name: str, identical: bool | None, *, is_as_good: bool) -> Reason:
    if parameter(name) != name:  # Triton specializes the elements of a tuple whatever the decorator says
        advice = f"Pass it outside the tuple {parameter(name)}, where do_not_specialize can reach it."
        return _add(reason, "unpack_tuple", advice)
    cost = "The code is the same either way." if identical else "The one variant that remains may be slower."
    if is_as_good and not identical:
        cost = "Its loads, stores, pipelining and dots stay the same."
    decorator = f'Use @triton.jit(do_not_specialize=["{name}"])'
    match reason.cause:
        case "alignment":
            advice = (
                "Pass a tensor that starts on a 16-byte boundary (a slice may not; its clone() does), "
                f'or use @triton.jit(do_not_specialize_on_alignment=["{name}"]). {cost}'
            )
            return _add(reason, "align", advice, checked=bool(identical) or is_as_good)
        case "pointer_range":
            return _add(reason, "do_not_specialize", f"{decorator}, which gives up buffer operations on it. {cost}")
        case "divisibility" | "equal_to_1":
            # Only for divisibility is one of the two compiles always the variant that the decorator leaves.
            checked = is_as_good or (bool(identical) and reason.cause == "divisibility")
            return _add(reason, "do_not_specialize", f"{decorator}. {cost}", checked=checked)
    return reason


def _add(reason: Reason, remedy: Remedy | None, advice: str, *, checked: bool = False) -> Reason:
    """Return a copy of the reason with this advice."""
    return replace(reason, advice=advice, remedy=remedy, checked=checked)
