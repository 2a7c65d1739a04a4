"""Finds the outside programs and Triton versions that tests need, or skips with a line that says how to get them."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
TRITON_VERSIONS = ("3.4", "3.5", "3.6", "3.7", "3.8", "3.9")
DEFAULT_TRITON = "3.9"


def program(*names):
    """The path of the first of these programs that is installed."""
    search = os.pathsep.join([str(TOOLS / "conda" / "bin"), str(TOOLS / "bin"), os.environ.get("PATH", "")])
    for name in names:
        if found := shutil.which(name, path=search):
            return found
    pytest.skip(f"{names[0]} is not installed; .ci/run installs it")


def triton_path(version):
    """The folder to put first on PYTHONPATH for this version of Triton; None for the one in the environment."""
    if version is None:
        return None
    if version == DEFAULT_TRITON:
        return ""
    folder = TOOLS / f"triton-{version}"
    if not (folder / "triton").is_dir():
        pytest.skip(f"Triton {version} is not installed; .ci/setup.d/tritons.sh installs it")
    return str(folder)
