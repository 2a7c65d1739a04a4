"""Attributes of a compile that let `bundle` and `recompile` build it again, and those of one that `recompile` made."""

# JSON, where there is no SPECIALIZATION: {options: [name], specialized?: [path]}. The second is only for a launch.
GIVEN = "triton.given"
STAND_INS = "triton.source.stand_ins"  # JSON: {path: description} of constexprs whose repr is not enough
TUPLE_FIELDS = "triton.source.tuple_fields"  # JSON: {argument: [class, field, …]}, with [] for a plain tuple

RECOMPILE_OF = "triton.recompile.of"  # the id of the original compile
RECOMPILE_ROLE = "triton.recompile.role"  # what became of that one: used, lost or rejected
