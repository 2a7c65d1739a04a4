"""The words with which a job records what it found in Triton's cache and in the override folder."""

from typing import Literal

EntryState = Literal[
    "found",
    "absent",
    "unfinished",  # its folder has some stages' files: a compile is writing it, or one did not reach its end
    "damaged",
    "moved",  # its files are there, but its group file lists them in another folder
    "unwritable",
    "vanished",  # a file went missing, or its handle went stale, while Triton was using it
    "unknown",  # the cache manager keeps its entries in its own way, or it raised an error of another kind
]
Damage = Literal["missing", "empty", "truncated", "unreadable"]

OverrideState = Literal[
    "applied",
    "cache_hit",  # Triton reads override files only when it compiles
    "other_hash",  # the kernel's files are not in the folder of this variant
    "file_name",  # no file is named after a stage that ran
    "disabled",  # TRITON_OVERRIDE_DIR has files for this variant, but TRITON_KERNEL_OVERRIDE is off
    "no_file",
]
