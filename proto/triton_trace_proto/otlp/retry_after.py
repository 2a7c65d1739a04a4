"""Parses HTTP's Retry-After header."""

import email.utils
import time


def seconds(header: str) -> float:
    """The header is a number of seconds or a date. One that is neither, or is past, asks for no pause."""
    value = header.strip()
    if value.isascii() and value.isdigit():
        return float(value)
    date = email.utils.parsedate_tz(value)
    try:
        return max(email.utils.mktime_tz(date) - time.time(), 0) if date else 0
    except (OverflowError, ValueError):
        return 0
