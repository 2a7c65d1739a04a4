"""Trace and span ids, as hex. They are derived, so that converting a journal twice gives the same spans."""

import hashlib
import os


def new_trace_id() -> str:
    # Not `random`: a seeded job would give every rank the same ids, and drawing would change the job's sequence.
    return os.urandom(16).hex()


def derived_trace_id(*parts: object) -> str:
    return hashlib.blake2b("\0".join(map(str, parts)).encode(errors="replace"), digest_size=16).hexdigest()


def span_id(trace_id: str, *label: object) -> str:
    """Derive the id of the span that `label` names in a trace. With no label, that is the root span."""
    return derived_trace_id(trace_id, *label)[:16]


def stage_span_id(compile_id: str, stage: str) -> str:
    return span_id(compile_id, "stage", stage)


def recipe_trace_id(recipe_id: str) -> str:
    """Return the id of the trace that holds a recipe's replay. Every compile of the recipe links to it."""
    return recipe_id[:32]


def digest(content: bytes) -> str:
    """Return the SHA-256 of content as hex, by which an attachment is addressed."""
    return hashlib.sha256(content).hexdigest()
