"""Writes REPORT.md, to paste into an issue. Recorded text is put in code spans and blocks, without terminal escapes."""

import shlex

from triton_trace_collector.analysis.recompiles.arguments import describe_argument
from triton_trace_collector.analysis.recompiles.variants import chosen_options
from triton_trace_collector.base.markdown import code_span, fence
from triton_trace_collector.base.plain_text import clean_document
from triton_trace_collector.base.units import duration, short_place
from triton_trace_collector.bundle.record import Record
from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_collector.model.launches import LaunchArgument
from triton_trace_collector.model.shared_memory import SharedMemory

# GitHub takes 65,536 characters in an issue.
_MAX_BLOCK = 8000
_MAX_SCRIPT = 30_000
_STATUS_WORDS = {"ok": "compiled", "running": "still compiling", "lost": "stopped reporting"}


def report(record: Record, script: str | None) -> str:
    detail = record.detail
    parts = [f"# {_code_span(detail.kernel)}: {_outcome(detail)}", _facts(detail)]
    if error := detail.error:
        parts += ["## Error", _code_block(f"{error.type}: {error.message}")]
        if error.file:
            parts.append(f"At {_code_span(f'{error.file}:{error.line}')}.")
        if error.diagnostics and error.diagnostics.strip() != f"{error.type}: {error.message}":
            parts.append(_code_block(error.diagnostics))
    if record.shared_memory and record.shared_memory.buffers:
        parts += ["## Shared memory", _code_block(_buffers(record.shared_memory))]
    if record.interpreted and record.interpreted.findings:
        parts += ["## What the interpreter saw", _code_block("\n".join(record.interpreted.findings))]
    if detail.resources.warnings:
        parts += ["## Warnings", _code_block("\n".join(detail.resources.warnings))]
    parts += ["## Inputs", _code_block(_inputs(record))]
    if script:
        parts += ["## To reproduce", "Run `python repro.py` from the attached bundle. It needs no GPU."]
        parts += [_code_block(script, "python", _MAX_SCRIPT)] if len(script) <= _MAX_SCRIPT else []
    parts.append("`triton-trace import BUNDLE` opens all that was recorded, and runs nothing.")
    return "\n\n".join(parts) + "\n"


def _outcome(detail: CompileDetail) -> str:
    if detail.frontend == "interpreter":
        return "an interpreted launch" + " failed" * (detail.status != "ok")
    words = _STATUS_WORDS.get(detail.status, detail.status)
    if detail.error and detail.error.pass_name:
        return f"{words} in the pass {_code_span(detail.error.pass_name)}"
    return f"{words} in {_code_span(detail.stage)}" if detail.stage and detail.status != "ok" else words


def _facts(detail: CompileDetail) -> str:
    used = detail.resources
    facts = {
        "Versions": ", ".join(f"{name} {version}" for name, version in detail.versions.items()),
        "Target": detail.target,
        "GPU": detail.gpu,
        "Front end": detail.frontend,
        "Command": shlex.join(detail.command),
        "Time": duration(detail.duration_ms) + " (a cache hit)" * (detail.cache == "hit"),
        "Registers": used.registers,
        "Spill stores, bytes": used.spill_store_bytes,
        "Shared memory, bytes": used.shared_bytes,
        "Hash": detail.hash,
    }
    return "\n".join(f"- {name}: {_code_span(str(value))}" for name, value in facts.items() if value)


def _inputs(record: Record) -> str:
    detail = record.detail
    sections = {
        "arguments": list(map(describe_argument, detail.inputs.arguments)),
        "options": [f"{name}={value}" for name, value in chosen_options(detail.inputs).items()],
        "environment": [f"{name}={value}" for name, value in detail.inputs.environment.items()],
    }
    if launch := record.interpreted or next(iter(detail.first_launches), None):
        sections["first launch"] = [f"grid {tuple(launch.grid)}", *map(_launch_argument, launch.arguments)]
    return "\n".join(
        f"{title}\n" + "\n".join(f"  {line}" for line in lines) for title, lines in sections.items() if lines
    )


def _launch_argument(argument: LaunchArgument) -> str:
    if argument.dtype is None:
        return f"{argument.name}={argument.value}"
    layout = f"shape {argument.shape}, strides {argument.strides}, aligned to {argument.alignment}"
    return f"{argument.name}: {argument.dtype}, {layout}"


def _buffers(memory: SharedMemory) -> str:
    lines = []
    for buffer in memory.buffers:
        code = buffer.source
        place = f"{short_place(code.file, code.line)}  {code.text or ''}" if code else ""
        lines.append(f"{buffer.bytes or '?':>8}  {buffer.operation}  {place}")
    return "\n".join(lines)


def _code_span(text: str) -> str:
    return code_span(" ".join(clean_document(text).split()))


def _code_block(text: str, language: str = "text", limit: int = _MAX_BLOCK) -> str:
    text = clean_document(text)
    if len(text) > limit:
        text = f"{text[:limit]}\n[cut here; the bundle has all of it]"
    return f"{fence(text, 3)}{language}\n{text.strip(chr(10))}\n{fence(text, 3)}"
