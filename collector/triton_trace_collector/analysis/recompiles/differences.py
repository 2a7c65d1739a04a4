"""Lists how the inputs of two compiles differ, as reasons in the user's terms."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from triton_trace_collector.analysis.recompiles.arguments import argument_differences, changed
from triton_trace_collector.analysis.recompiles.variants import (
    OPTION_VARIABLES,
    TARGET_OPTIONS,
    TUNING_OPTIONS,
    Variant,
)
from triton_trace_collector.model.reasons import Cause, Reason

_UNSET = "unset"


def differences(before: Variant, after: Variant) -> list[Reason]:
    """Return a reason, without advice, for each input that differs. What only follows from another is left out."""
    if not after.is_same_copy(before):
        return [_whole_kernel_reason(after, "inductor_copy", "torch.compile compiles a copy of its own")]
    return [
        *argument_differences(before.inputs, after.inputs, same_backend=before.backend == after.backend),
        *_option_differences(before, after),
        *_source_differences(before, after),
        *_variable_differences(before, after),
        *_compiler_differences(before, after),
    ]


def unrecorded_difference(after: Variant) -> Reason:
    """Return the reason for two compiles whose cache keys differ although all their recorded inputs are equal."""
    if after.compile.frontend == "file":
        return _whole_kernel_reason(after, "edited", "the IR file has other content")
    reason = _whole_kernel_reason(after, "unknown", "a part of Triton's cache key that is not recorded has changed")
    reason.advice = (
        "Look at the decorators of its callees, a library in extern_libs, or a hook that edits the pipeline."
    )
    return reason


def different_code(before: Variant, after: Variant) -> list[Reason]:
    """Return why two compiles with one cache key gave different code, or nothing if they did not."""
    if identical_code(before, after) is not False:
        return []
    if any(each.inputs.override and each.inputs.override.state == "applied" for each in (before, after)):
        return [Reason(kind="code", cause="overridden", summary="an override gave different code", name="override")]
    if before.compile.cache == "hit":  # its values may not be those that its code was built from
        return [Reason(kind="code", cause="different_code", summary="this code differs from what the cache had")]
    reasons = [
        changed("code", key[1], before.unkeyed[key], value, "unkeyed", f"{key[1]}, which the key leaves out,")
        for key, value in after.unkeyed.items()
        if before.unkeyed.get(key, value) != value
    ]
    if reasons:
        advice = "A cache hit would run the old code. Pass such a value to the kernel as a tl.constexpr argument."
        return [replace(reason, advice=advice, remedy="pass_constexpr") for reason in reasons]
    advice = (
        "Either the compiler is not deterministic here, or the kernel reads something that is not recorded. "
        "`triton-trace diff` with both ids shows where the IR first differs."
    )
    summary, name = "equal inputs gave different code", after.compile.kernel
    return [Reason(kind="code", cause="different_code", summary=summary, name=name, advice=advice)]


def identical_code(before: Variant, after: Variant) -> bool | None:
    """Return whether two compiles gave the same code.

    None means not known: one of them gave no code, or their PTX is equal but ptxas or its flags differ.
    """
    old, new = before.compile.instructions, after.compile.instructions
    if not (old and new):
        return None
    if old != new:
        return False
    return True if same_assembler(before, after) else None


def same_assembler(before: Variant, after: Variant) -> bool:
    """Return whether equal PTX or AMDGCN would give the two compiles equal machine code."""
    return after.backend != "cuda" or _ptxas_settings(before) == _ptxas_settings(after)


def _ptxas_settings(variant: Variant) -> tuple[Any, ...]:
    options = variant.inputs.options
    unoptimized = variant.variable("DISABLE_PTXAS_OPT") == "true"
    return variant.inputs.toolchain, options.get("ptx_options") or None, options.get("enable_fp_fusion"), unoptimized


def _whole_kernel_reason(after: Variant, cause: Cause, summary: str) -> Reason:
    """Return a source reason that blames the kernel as a whole, and no single input."""
    return Reason(kind="source", cause=cause, summary=summary, name=after.compile.kernel, after=summary)


def _option_differences(before: Variant, after: Variant) -> Iterator[Reason]:
    old, new = before.inputs.options, after.inputs.options
    if old == new:
        return
    names = old.keys() | new.keys()
    if before.compile.hash is None or after.compile.hash is None:
        # Options that Triton refused are recorded as given, without the defaults.
        names = set((new if after.compile.hash is None else old).keys())
    if before.backend != after.backend:
        names &= {"num_warps"}
    elif before.inputs.triton_build != after.inputs.triton_build:
        names &= TUNING_OPTIONS & old.keys() & new.keys()
    elif before.compile.target != after.compile.target:
        names -= TARGET_OPTIONS
    elif old.get("arch") != new.get("arch"):
        names -= TARGET_OPTIONS - {"arch"}
    for name in sorted(name for name in names if old.get(name) != new.get(name)):
        variable = OPTION_VARIABLES.get(name, "")
        same_variable = before.inputs.environment.get(variable) == after.inputs.environment.get(variable)
        if same_variable or not _variables_are_recorded(before, after):
            was, now = str(old.get(name, _UNSET)), str(new.get(name, _UNSET))
            # NVIDIA keys on the libraries' content, so their paths alone are no cause.
            if name != "extern_libs" or _without_folders(was) != _without_folders(now):
                yield changed("option", name, was, now, subject=f"the option {name}")
        elif variable not in (*before.inputs.cache_variables, *after.inputs.cache_variables):
            yield _variable_reason(variable, before, after)


def _without_folders(paths: str) -> str:
    return re.sub(r"/[^\"']*/", "", paths)


def _source_differences(before: Variant, after: Variant) -> Iterator[Reason]:
    pairs = [(before.functions[name], new) for name, new in after.functions.items() if name in before.functions]
    if after.compile.frontend == "inductor" and any((a.digest, a.line) != (b.digest, b.line) for a, b in pairs):
        yield _whole_kernel_reason(after, "regenerated", "Inductor generated other code under this name")
        return
    edited = [(a, b) for a, b in pairs if a.digest != b.digest]
    for a, b in edited:
        was, now = f"text {a.digest[:8]}", f"text {b.digest[:8]}"
        cause: Cause = "edited"
        summary = f"{b.name} was edited"
        if b is after.definition and after.may_be_another_kernel(before):
            cause, summary = "same_name", f"{b.name} in {b.file} has other text than {b.name} in {a.file}"
            was, now = f"{was} in {a.file}", f"{now} in {b.file}"
        yield Reason(kind="source", cause=cause, summary=summary, name=b.name, before=was, after=now)
    for a, b in pairs:
        is_below_an_edit = any(each.file == b.file and each.line < b.line for _, each in edited)
        if a.digest == b.digest and a.line != b.line and not is_below_an_edit:
            yield _moved_reason(b.name, a.line, b.line)
    old_line, new_line = before.inputs.first_line, after.inputs.first_line
    if pairs and pairs[0][0].line == pairs[0][1].line and not edited and old_line and new_line and old_line != new_line:
        yield _moved_reason(pairs[0][1].name, old_line, new_line)
    for name, value in after.inputs.globals.items():
        if before.inputs.globals.get(name, value) != value:
            yield changed("constexpr", name, before.inputs.globals[name], value, "global")


def _moved_reason(name: str, old_line: int, new_line: int) -> Reason:
    was, now = f"line {old_line}", f"line {new_line}"
    summary = f"{name} moved from {was} to {now}"
    return Reason(kind="source", cause="line_moved", summary=summary, name=name, before=was, after=now)


def _variable_differences(before: Variant, after: Variant) -> Iterator[Reason]:
    if _variables_are_recorded(before, after):
        for name in sorted({*before.inputs.cache_variables, *after.inputs.cache_variables}):
            if before.variable(name) != after.variable(name):
                yield _variable_reason(name, before, after)


def _variables_are_recorded(before: Variant, after: Variant) -> bool:
    """Return whether both compiles have their variables recorded. One that failed before it had a hash has none."""
    return bool(before.compile.hash and after.compile.hash)


def _variable_reason(name: str, before: Variant, after: Variant) -> Reason:
    old, new = before.inputs.environment, after.inputs.environment
    reason = changed("environment", name, old.get(name, _UNSET), new.get(name, _UNSET))
    if name not in old:
        reason.summary = f"{name} was set to {reason.after}"
    elif name not in new:
        reason.summary = f"{name} is no longer set"
    return reason


def _compiler_differences(before: Variant, after: Variant) -> Iterator[Reason]:
    """Yield the differences in the target, the Triton build and the assembler."""
    old, new = before.inputs, after.inputs
    same_target = before.compile.target == after.compile.target
    if not same_target:
        yield changed("target", "target", before.compile.target, after.compile.target, subject="the target")
    if old.triton_build and new.triton_build and old.triton_build != new.triton_build:
        was, now = before.compile.triton_version, after.compile.triton_version
        if was == now:
            was, now = f"{was} (build {old.triton_build[:8]})", f"{now} (build {new.triton_build[:8]})"
        yield changed("version", "triton", was, now, subject="Triton")
    elif same_target and old.toolchain and new.toolchain and old.toolchain != new.toolchain:
        name = "ptxas" if after.backend == "cuda" else "toolchain"
        yield changed("version", name, _toolchain_version(old.toolchain), _toolchain_version(new.toolchain))


def _toolchain_version(toolchain: str) -> str:
    version = re.search(r"\bV\d+(\.\d+)+", toolchain)
    return version[0] if version else " ".join(toolchain.split())
