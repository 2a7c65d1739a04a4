"""The operations of Triton's InterpreterBuilder, 3.4 to 3.9. A version has only some of them."""

from typing import Any

# The kind of access, and the positions of the pointers and of the mask, counting `self`. Other loads and stores
# (unmasked, by block pointer, by descriptor) end in these.
ACCESSES = {
    "create_masked_load": ("load", 1, 2),
    "create_masked_store": ("store", 1, 3),
    "create_atomic_rmw": ("atomic", 2, 4),
    "create_atomic_cas": ("atomic", 1, None),
}

POINTER_OPERATIONS = tuple(
    f"create_{name}"
    for name in (
        *("addptr", "bitcast", "broadcast", "cat", "expand_dims", "gather", "join"),
        *("reshape", "select", "splat", "split", "trans", "unsplat"),
    )
)

# Those that can make a NaN or an infinity, by the name that a user knows.
ARITHMETIC = {
    f"create_{name}": operation
    for operation, names in {
        "add": ("fadd",),
        "subtract": ("fsub",),
        "multiply": ("fmul",),
        "divide": ("fdiv", "precise_divf", "approx_divf"),
        "remainder": ("frem",),
        "sqrt": ("sqrt", "precise_sqrt"),
        "cast": ("fp_trunc", "fp_ext", "fp_to_fp", "si_to_fp", "ui_to_fp"),
        "dot": ("dot", "dot_scaled"),
        **{name: (name,) for name in ("fma", "exp", "exp2", "log", "log2", "rsqrt", "sin", "cos")},
    }.items()
    for name in names
}


def addressing_handles(module: Any) -> list[type]:
    """Returns the interpreter's classes for block pointers and tensor descriptors, as far as this version has them."""
    return [getattr(module, name) for name in ("BlockPointerHandle", "TensorDescHandle") if hasattr(module, name)]


def is_warmup(keywords: dict[str, Any], parameters: list[str]) -> bool:
    """Returns whether a call is `kernel.warmup()`, which older versions pass on to the executor."""
    return "warmup" not in parameters and bool(keywords.get("warmup"))
