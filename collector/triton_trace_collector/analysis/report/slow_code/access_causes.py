"""Words the causes of a narrow access, with the values that the kernel was launched with."""

import ast
import itertools
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from triton_trace_collector.analysis.report.slow_code import expressions
from triton_trace_collector.analysis.report.slow_code.subject import Subject, listed
from triton_trace_collector.model.remedies import Remedy
from triton_trace_proto.code.figures import Access
from triton_trace_proto.code.symptoms.axis_info import MULTIPLE
from triton_trace_proto.code.symptoms.computed import Computed
from triton_trace_proto.code.symptoms.width_search import Cause, Obstacle

_FRONTENDS_WITH_JIT = (None, "jit")
# Triton makes no constant of a 1 whose parameter is annotated with such a type.
_INTEGER_TYPE = re.compile(r"\b(u?int\d*|[iu]\d+)\b")
_DECORATOR = "do_not_specialize and do_not_specialize_on_alignment"
_ROLES = {Obstacle.STRIDE: "the stride ", Obstacle.MASK_BOUND: "the mask's bound "}


class Wording(NamedTuple):
    name: str
    problem: str  # follows "because"
    remedy: Remedy
    advice: str
    assumed: str  # follows "with"
    needs_edit: bool = False  # of the kernel, and not only other arguments
    may_be_needed: bool = False  # the data probably does not allow the advice
    note: str | None = None


class _Size(NamedTuple):
    """A stride, an offset or a bound that is not known to be a multiple of 16."""

    obstacle: Obstacle
    written: str  # as the kernel may have it: `n`, `H * D`, `M or N`. Empty for a number in its text
    names: list[str]  # of the arguments in that
    value: int | None
    is_constant: bool = False
    is_divided: bool = False
    factors: list[str] | None = None  # if the kernel computes it: the arguments of which one is enough to pad


def word_causes(subject: Subject, causes: Sequence[Cause], accesses: Sequence[Access]) -> list[Wording]:
    """Word the causes of these accesses, with all that padding removes as one.

    The list is empty if one is a parameter that is no argument of the user's, such as a part of a tensor descriptor,
    or if the argument was specialized and the compiler lost that.
    """
    found = [_word(subject, cause, accesses[0]) for cause in causes]
    sizes = list({each.written or each.value: each for each in found if isinstance(each, _Size)}.values())
    # A number in the IR may be a product that the compiler folded, which changes with the constexpr in it.
    factors = [each.value for each in sizes if each.is_constant and each.names and each.value]
    sizes = [each for each in sizes if each.names or all((each.value or 0) % factor for factor in factors)]
    others = list(dict.fromkeys(each for each in found if isinstance(each, Wording)))
    if None in found:
        return []
    if not sizes:
        return others
    padded = (name for each in sizes for name in (each.names if each.factors is None else each.factors))
    hidden = list(filter(subject.do_not_specialize, padded))
    element_bytes = min(each.element_bytes or 1 for each in accesses)
    return [_with_specializing(_padding(subject, sizes, element_bytes), hidden), *others]


def _with_specializing(wording: Wording, hidden: list[str]) -> Wording:
    """Add that other values do not help for as long as the decorator hides these arguments."""
    if not hidden:
        return wording
    advice = f"{wording.advice} Also take {listed(hidden)} out of {_DECORATOR}."
    return wording._replace(advice=advice, needs_edit=True)


def _word(subject: Subject, cause: Cause, access: Access) -> Wording | _Size | None:
    if cause.operation:
        place = subject.ttir.module.place(cause.operation) if subject.ttir else None
        if place is None:
            return None
        if cause.computed:
            return _computed(subject, cause, cause.computed, subject.words_on(*place))
        file = os.path.basename(place.file)
        of_file = "" if file == os.path.basename(access.file or "") else f" of {file}"
        return _operation(cause.obstacle, f"line {place.line}{of_file}")
    if cause.constant is not None and cause.obstacle is Obstacle.INNER_STRIDE:
        names = [name for name, value in subject.constant_strides.items() if value == cause.constant]
        return _inner_stride(subject, " or ".join(names), [cause.constant])._replace(name=", ".join(names))
    if cause.constant is not None:
        forms = _forms_of(subject, cause.constant)
        names = list(dict.fromkeys(name for each in forms for name in expressions.names_in(each)))
        return _Size(cause.obstacle, " or ".join(map(ast.unparse, forms)), names, cause.constant, is_constant=True)
    if (name := subject.parameter_names.get(cause.parameter)) is None:
        return None
    attributes = next((each.attributes for each in subject.detail.inputs.arguments if each.name == name), {})
    if "tt.divisibility" in attributes and cause.obstacle is not Obstacle.INNER_STRIDE:
        return None  # Triton 3.4 loses the attributes that follow a descriptor when the GPU has no TMA.
    if cause.obstacle is Obstacle.POINTER:
        return _pointer(subject, name)
    values = [each.value for each in subject.launched_with(name) if isinstance(each.value, int)]
    if cause.obstacle is Obstacle.INNER_STRIDE:
        return _inner_stride(subject, name, values)
    odd = next((each for each in values if each % MULTIPLE), None)
    if values and odd is None and subject.detail.frontend in _FRONTENDS_WITH_JIT:
        return _unspecialized(name, f"is {values[0]}, a multiple of 16", f"{name} a multiple of 16")
    return _Size(cause.obstacle, name, [name], odd, is_divided=cause.is_divided)


def _forms_of(subject: Subject, number: int) -> list[ast.expr]:
    """Return the constexprs that equal a number, or else such an expression in the source, or products of two."""
    known = subject.constexprs
    if equal := [name for name, value in known.items() if value == number]:
        return [ast.Name(name) for name in equal]
    for each in subject.arithmetic:
        if expressions.evaluate(each, known) == number and expressions.names_in(each):
            return [each]
    pairs = itertools.combinations(known, 2)
    return [ast.BinOp(ast.Name(a), ast.Mult(), ast.Name(b)) for a, b in pairs if known[a] * known[b] == number]


def _computed(subject: Subject, cause: Cause, computed: Computed, words: list[str]) -> Wording | _Size | None:
    """Word an expression of the kernel's arguments. `words` are those on the line that computes it."""
    if not all(map(subject.parameter_names.get, computed.parameters)):
        return None
    constants = {value: name for name, value in subject.constexprs.items() if name in words and str(value) not in words}
    expression = expressions.written(computed, subject.parameter_names, constants)
    text, names = ast.unparse(expression), expressions.names_in(expression)
    factors = expressions.named_factors(expression)
    values = [value for each in subject.launches if (value := expressions.evaluate(expression, each)) is not None]
    odd = next((each for each in values if each % MULTIPLE), None)
    if odd is not None or not values:
        return _Size(cause.obstacle, text, names, odd, is_divided=cause.is_divided, factors=factors)
    assumed = f"{text} known to be a multiple of 16"
    for name in filter(subject.do_not_specialize, factors):
        if all(each.get(name, 1) % MULTIPLE == 0 for each in subject.launches):
            return _unspecialized(name, f"is {subject.launches[0][name]}, a multiple of 16", assumed)
    problem = f"Triton cannot tell that {text} = {values[0]} is a multiple of 16"
    advice = f"Compute {text} before the launch, and pass it as an argument."
    if not isinstance(expression, ast.Call):  # Triton 3.4 and 3.6 lose a hint on the result of tl.cdiv.
        advice += f" Or, only if it always is one, say so with tl.multiple_of({text}, 16)."
    return Wording(", ".join(names), problem, "multiple_of", advice, assumed, needs_edit=True)


def _padding(subject: Subject, sizes: list[_Size], element_bytes: int) -> Wording:
    shown = [
        f"{each.written} = {each.value}"
        if each.written and each.value
        else each.written or f"the constant {each.value}"
        for each in sizes
    ]
    padded = list(dict.fromkeys(" or ".join(each.factors or ()) or each.written or str(each.value) for each in sizes))
    role = _ROLES.get(sizes[0].obstacle, "") if len(sizes) == 1 and sizes[0].names else ""
    verb, multiple = ("is", "a multiple of 16") if len(sizes) == 1 else ("are", "multiples of 16")
    known = "" if all(each.value for each in sizes) else " known to be"
    what = "rows" if any(each.obstacle is Obstacle.STRIDE for each in sizes) else "data"
    has_number = not all(each.names for each in sizes)
    advice = f"Pad the {what}, so that {listed(padded)} {verb} {multiple}."
    if subject.is_generated:  # Inductor writes the sizes of the model's tensors into the kernel.
        advice = (
            f"Pad the model's tensors, so that {listed(padded)} {'becomes' if verb == 'is' else 'become'} {multiple}."
        )
    if opaque := [each.written for each in sizes if each.factors == []]:
        advice += f" Also pass {listed(opaque)} as an argument, so that Triton can tell."
    enough, note = MULTIPLE // element_bytes, None
    if all(each.value and not each.value % enough and not (each.is_constant or each.is_divided) for each in sizes):
        note = f"A multiple of {enough} would do, but Triton sees that only in an argument that is a tl.constexpr."
    return Wording(
        name=", ".join(dict.fromkeys(name for each in sizes for name in each.names or [str(each.value)])),
        problem=f"{role}{listed(shown)} {verb} not{known} {multiple}",
        remedy="pad",
        advice=advice,
        assumed=f"{listed(padded)} {'rounded up to ' * has_number}{multiple}",
        # A size that Inductor passes as an argument is dynamic, and padding would not tell Triton anything about it.
        needs_edit=any(each.names for each in sizes) if subject.is_generated else bool(opaque) or has_number,
        # Padding a row of a few elements would multiply its size.
        may_be_needed=any(each.obstacle in _ROLES and 0 < (each.value or 0) < MULTIPLE for each in sizes),
        note=note,
    )


def _operation(obstacle: Obstacle, line: str) -> Wording:
    if obstacle is Obstacle.COMPARISON:
        problem = f"the mask on {line} has the form `index <= last` or `index > last`"
        advice = "Write the mask as `index < end` or `index >= end`, where end is a multiple of 16."
        return Wording("mask", problem, "exclusive_bound", advice, "such a mask", needs_edit=True)
    problem = f"the offset or pointer that is loaded on {line} is not known to be a multiple of 16"
    advice = "Only if it always is one, say so with tl.multiple_of(value, 16)."
    return Wording("tl.load", problem, "multiple_of", advice, "that hint", needs_edit=True, may_be_needed=True)


def _pointer(subject: Subject, name: str) -> Wording:
    alignments = [each.alignment for each in subject.launched_with(name) if each.alignment]
    is_off, assumed = any(each < MULTIPLE for each in alignments), f"{name} on a 16-byte boundary"
    if alignments and not is_off and subject.detail.frontend in _FRONTENDS_WITH_JIT:
        return _unspecialized(name, "starts on a 16-byte boundary", assumed)
    problem = f"{name} {'does not' if is_off else 'is not known to'} start on a 16-byte boundary"
    advice = f"Pass as {name} a tensor that starts on a 16-byte boundary. A slice may not, and its clone() does."
    hidden = [name] if subject.do_not_specialize(name) else []
    # Inductor makes its own views of a model's tensors.
    return _with_specializing(Wording(name, problem, "align", advice, assumed, subject.is_generated), hidden)


def _inner_stride(subject: Subject, name: str, values: list[int]) -> Wording:
    other, assumed = next((each for each in values if each != 1), None), f"{name} = 1"
    has_jit = subject.detail.frontend in _FRONTENDS_WITH_JIT
    hidden = [name] if subject.do_not_specialize(name) == "value" else []
    written = subject.annotation(name) or ""
    annotation = f"the annotation `{name}: {written}`" if has_jit and _INTEGER_TYPE.search(written) else None
    if values and other is None and has_jit:
        if not annotation:
            return _unspecialized(name, "is 1", assumed)
        problem, advice = f"{annotation} hides that {name} is 1", "Remove that annotation."
        return _with_specializing(Wording(name, problem, "specialize", advice, assumed, needs_edit=True), hidden)
    problem = f"the stride {name} is {'not known to be 1' if other is None else f'{other}, not 1'}"
    advice = f"Pass a tensor whose stride {name} is 1, or let the block run along a dimension that is contiguous."
    advice += f" Also remove {annotation}, which would hide a 1." if annotation else ""
    needs_edit = bool(annotation) or subject.is_generated
    # With a stride of 0 the tensor is broadcast, and all threads share one element.
    wording = Wording(name, problem, "make_contiguous", advice, assumed, needs_edit, may_be_needed=other == 0)
    return _with_specializing(wording, hidden)


def _unspecialized(name: str, fact: str, assumed: str) -> Wording:
    """Word an argument that has the property which Triton would have specialized on, had it been allowed to."""
    problem = f"do_not_specialize hides that {name} {fact}"
    advice = f"Take {name} out of {_DECORATOR}."
    return Wording(name, problem, "specialize", advice, assumed, needs_edit=True)
