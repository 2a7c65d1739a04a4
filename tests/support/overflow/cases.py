"""The launch of each kernel, and where its first wrap is, worked out from the sizes."""

from typing import NamedTuple

LIMIT = 2**31
STRIDE = 128_256
ROW = LIMIT // STRIDE + 1  # the first whose start does not fit
POINTER, DESCRIPTOR = "*fp32", "tensordesc<fp32[16, 16]>"


class Case(NamedTuple):
    grid: tuple
    arguments: dict  # all but the pointers
    program_id: tuple = (0, 0, 0)
    iterations: tuple = ()
    lane: tuple = ()


_ROWS = Case((20_000,), {"stride": STRIDE}, (ROW, 0, 0))
_HEADS = Case((512, 640), {"T": 32_768, "H": 32, "K": 128}, (0, 16 * 32, 0), lane=(0, 0))
_PERSISTENT = Case((132,), {"n_rows": ROW + 5, "stride": STRIDE}, (ROW % 132, 0, 0), (ROW // 132,))

WRAPPING = {
    "rows": _ROWS._replace(lane=(0,)),
    "elementwise": Case((3 * 2**20,), {"n": 3 * 2**30}, (2**21, 0, 0), lane=(0,)),
    "cast_too_late": _ROWS,
    "narrowed": _ROWS,
    "heads": _HEADS,
    "block_pointer": _HEADS._replace(iterations=(0,)),
    "descriptor": Case((512, 640), {"T": 32_768, "K": 128}, (0, 512, 0)),
    "after_host_descriptor": _ROWS._replace(arguments={"blocks": DESCRIPTOR, "flag": True, "strides": (3, STRIDE)}),
    "three_axes": Case((64, 60_000, 9), {"stride_b": 60_000 * 4096, "stride_t": 4096}, (0, 44_288, 8), lane=(0,)),
    "strided_lanes": Case((300,), {"T": ROW + 1, "stride": STRIDE}, (ROW // 64, 0, 0), lane=(ROW % 64, 0)),
    "reshaped": Case((1,), {"stride": 2**29}, lane=(8, 0)),
    "persistent": _PERSISTENT,
    "backwards": Case((1,), {"n_rows": ROW + 1, "stride": STRIDE}, iterations=(0,)),
    "through_floats": Case((8,), {"n": 64 * ROW + 1, "stride": STRIDE}, iterations=(ROW,)),
    "carried_offset": Case((1,), {"n": ROW + 1, "stride": STRIDE}, iterations=(ROW,), lane=(0,)),
    "carried_through_two_loops": Case((4,), {"n": 200, "stride": STRIDE}, iterations=divmod(ROW, 200)),
    "carried_pointer": Case((1,), {"n": 2, "stride": 2**25}, iterations=(1,), lane=(0,)),
    "while_loop": _PERSISTENT,
    "inlined_callee": _ROWS,
    "called_callee": Case((20_000,), {"stride": STRIDE, "first": 18_000}, (18_000, 0, 0)),
    "some_programs": _ROWS._replace(program_id=(17_007, 0, 0)),
    "either_way": _ROWS._replace(arguments={"stride": STRIDE, "labels": "*i64"}),
    "unsigned": Case((40_000,), {"stride": STRIDE}, (2**32 // STRIDE + 1, 0, 0)),
    "packed": _ROWS,
    "shifted": Case((20_000,), {}, (2**14, 0, 0)),
    "several": Case((20_000, 200), {"stride": STRIDE, "other": 110_000}, (ROW, 0, 0)),
    "repeated": _ROWS._replace(lane=(0,)),
}

# Every kernel of `right` takes this launch, in which one more row or lane would wrap.
RIGHT = Case((30_000,), {"n": ROW, "stride": STRIDE})
LANES = Case((30_000,), {"n": 32, "stride": 2**26})
BY_LANE = ("masked_lanes", "transposed_mask", "replaced_lanes")
# These wrap once `n` is one more.
AT_THE_LIMIT = (
    *BY_LANE,
    "masked_rows",
    "early_return",
    "early_return_in_callee",
    "branch",
    "loop_bound",
    "while_bound",
    "last_increment",
    "beyond_descriptor",
)
