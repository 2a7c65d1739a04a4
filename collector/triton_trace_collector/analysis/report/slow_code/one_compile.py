"""Finds what holds one compile's code back."""

from typing import NamedTuple

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.report.slow_code.accesses import narrow_access
from triton_trace_collector.analysis.report.slow_code.conversions import layout_conversion
from triton_trace_collector.analysis.report.slow_code.dots import no_tensor_cores
from triton_trace_collector.analysis.report.slow_code.loops import not_pipelined
from triton_trace_collector.analysis.report.slow_code.subject import Subject
from triton_trace_collector.model.findings import Finding
from triton_trace_proto.backends import ASSEMBLY_STAGES
from triton_trace_proto.code.mlir import MlirError, Module
from triton_trace_proto.code.symptoms import Symptoms, find_symptoms, needs_ttir
from triton_trace_proto.code.symptoms.conversions import HotConversion, find_hot_conversions, is_hot
from triton_trace_proto.code.symptoms.loops import LoopObstacle
from triton_trace_proto.code.symptoms.targets import Target


class Examined(NamedTuple):
    findings: list[Finding]
    is_complete: bool


def examine(subject: Subject) -> Examined:
    figures = subject.figures
    backend, _, arch = (subject.detail.target or "").partition(":")
    target = Target(backend, arch)
    ttir = subject.ttir if needs_ttir(figures, target) else None
    num_stages = subject.detail.inputs.options.get("num_stages")
    symptoms = find_symptoms(figures, ttir, target, num_stages, subject.constant_strides.values())
    # The kernel's num_stages is one cause for all its loops.
    loops = grouped(symptoms.loops, lambda each: each.obstacle is LoopObstacle.OPTION or each.loop)
    conversions = grouped(_conversions(subject, symptoms), lambda each: (each.operation, each.loads[:1]))
    findings = [
        *(no_tensor_cores(subject, each) for each in symptoms.dots),
        *(not_pipelined(subject, each) for each in loops.values()),
        *filter(None, (narrow_access(subject, each) for each in symptoms.accesses)),
        *(layout_conversion(subject, each) for each in conversions.values()),
    ]
    for each in findings:
        if each.advice and not each.checked:
            each.advice += " No trial has checked this advice."
    has_texts = "ttgir" in figures.stages and not set(ASSEMBLY_STAGES).isdisjoint(figures.stages)
    has_widths = all(each.width_bytes or each.tma for each in figures.accesses)
    return Examined(findings, symptoms.is_complete and has_texts and has_widths)


def _conversions(subject: Subject, symptoms: Symptoms) -> list[HotConversion]:
    """Return the hot conversions, without those that may only follow from another symptom in their loop."""
    if not any(is_hot(each, subject.figures) for each in subject.figures.conversions):
        return []
    try:
        found = list(find_hot_conversions(Module(subject.text("ttgir")), subject.figures))
    except MlirError:
        return []
    troubled = {each.access.loop for group in symptoms.accesses for each in group.accesses}
    troubled |= {dot.loop for group in symptoms.dots for dot in group.dots}
    troubled |= {load.loop for each in symptoms.loops for load in each.loads}
    with_dots = {dot.loop for dot in subject.figures.dots}
    asked = [each for each in found if each.operation and each.conversion.loop not in troubled & with_dots]
    troubled |= {each.conversion.loop for each in asked}
    return asked + [each for each in found if not each.operation and each.conversion.loop not in troubled]
