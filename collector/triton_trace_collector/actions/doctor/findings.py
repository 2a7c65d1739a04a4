"""What a check found."""

from typing import Literal

import msgspec


class Check(msgspec.Struct):
    link: str
    status: Literal["ok", "warning", "broken", "skipped"]
    detail: str


class Diagnosis(msgspec.Struct):
    ok: bool
    broken: str | None  # the first broken link
    checks: list[Check]
