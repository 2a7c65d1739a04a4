"""Joins the two lowerings of a replay into the map from instructions to TTGIR operations."""

from pathlib import Path


def extras(folder: Path) -> dict[str, bytes]:
    return {}
