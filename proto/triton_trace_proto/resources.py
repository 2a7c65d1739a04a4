"""A compile's figures: the one record that replay, the store and the views all use."""

import msgspec

ATTRIBUTE_PREFIX = "triton."


class Resources(msgspec.Struct, frozen=True, kw_only=True):
    """What a compiled kernel uses, and what the compiler warned of. A figure is None if it was not measured.

    To add a figure, add a field here, and measure it in one of two places. Replay sets it in `replay/diagnostics.py`.
    The job records it on the compile's span or the load's, as the attribute `triton.<field>`. The store, `show` and the
    viewer then have it. A name that ends in `_bytes` is shown as a size.
    """

    registers: int | None = None
    spill_store_bytes: int | None = None
    spill_load_bytes: int | None = None
    shared_bytes: int | None = None
    warnings: list[str] = []  # what the compiler and the assembler printed without failing

    def figures(self) -> dict[str, int]:
        """Return the figures that were measured, by field name."""
        return {name: value for name in FIGURE_NAMES if (value := getattr(self, name)) is not None}


FIGURE_NAMES = tuple(name for name in Resources.__struct_fields__ if name != "warnings")
