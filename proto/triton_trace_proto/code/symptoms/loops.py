"""Finds the loops whose dots wait for their loads in every iteration, and why Triton did not pipeline them."""

import enum
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from triton_trace_proto.code.figures import Access, CodeFigures, Loop
from triton_trace_proto.code.graph import LOOPS, Node, Value
from triton_trace_proto.code.mlir import Operation
from triton_trace_proto.code.symptoms.accesses import is_too_narrow_to_pipeline
from triton_trace_proto.code.symptoms.axis_info import predicate
from triton_trace_proto.code.symptoms.targets import Target
from triton_trace_proto.code.symptoms.values import DOTS, LOADS, Ttir, constant, inputs, made_by, sources
from triton_trace_proto.trials.changes import Change, EditOperation, PipelineLoops, SetOption, together
from triton_trace_proto.trials.ttir_edits import Edit

_BARRIERS = ("gpu.barrier", "ttg.barrier")
SIDE_EFFECTS = {
    **dict.fromkeys(_BARRIERS, "tl.debug_barrier"),
    "tt.assert": "tl.device_assert",
    "tt.print": "tl.device_print",
}
_READS = (*LOADS, "tt.atomic_rmw", "tt.atomic_cas")
_FEWEST_ITERATIONS = 3
_BUFFER_BYTES = 96 << 10  # what every NVIDIA GPU that pipelines has room for


class LoopObstacle(enum.Enum):
    """Why a loop is not pipelined."""

    WHILE = enum.auto()
    OPTION = enum.auto()  # the kernel's num_stages is below 2
    OWN_STAGES = enum.auto()  # the loop's own num_stages is
    BRANCH = enum.auto()  # its dots or their loads are inside an `if`
    SIDE_EFFECT = enum.auto()  # it holds one of SIDE_EFFECTS
    INNER_LOOP = enum.auto()
    NARROW_LOADS = enum.auto()  # for a reason that is not known
    UNKNOWN = enum.auto()


@dataclass
class UnpipelinedLoop:
    loop: Loop
    loads: list[Access]  # that its dots wait for
    obstacle: LoopObstacle
    culprit: Operation  # the loop itself, or what it holds that blocks it
    depends_on_data: bool  # the `while` or `if` tests what the loop loads, so it may not be possible to do without
    stages: int  # to try
    changes: tuple[Change, ...]  # that remove the obstacle. Empty if no trial can


def suspect_loops(figures: CodeFigures, target: Target) -> dict[int, Loop]:
    """Return, by index, the loops with a dot that are not pipelined, on a GPU for which Triton pipelines."""
    with_dots = {dot.loop for dot in figures.dots if target.pipelines}
    loops = ((index, loop) for index, loop in enumerate(figures.loops) if index in with_dots)
    return {index: loop for index, loop in loops if loop.pipelined is False and not loop.warp_specialized}


def find_unpipelined_loops(
    ttir: Ttir, figures: CodeFigures, target: Target, num_stages: object, explained: Collection[Access]
) -> Iterator[UnpipelinedLoop]:
    """Yield the loops, except those that only wait for loads whose narrowness is `explained` by another symptom."""
    for index, loop in suspect_loops(figures, target).items():
        dots = [each for dot in figures.dots if dot.loop == index for each in ttir.nodes_at(dot, DOTS)]
        if not dots or (node := dots[0].loop) is None or _is_short(ttir, node):
            continue
        feeding = _reads(node, [value for dot in dots for value in dot.operands[:2]], earlier_iterations=False)
        tiles = (each for each in figures.accesses if each.loop == index and len(each.shape) > 1)
        loads = [each for each in tiles if feeding.intersection(ttir.nodes_at(each, LOADS))]
        obstacle, culprit = _obstacle(ttir, node, [dots, list(feeding)], num_stages)
        are_narrow = all(is_too_narrow_to_pipeline(each, figures) for each in loads)
        has_other_cause = are_narrow and any(each in explained for each in loads)
        if not loads or (has_other_cause and obstacle is not LoopObstacle.WHILE):
            continue
        if are_narrow and obstacle is LoopObstacle.UNKNOWN:
            obstacle = LoopObstacle.NARROW_LOADS
        buffer_bytes = sum(math.prod(each.shape) * (each.element_bytes or 0) for each in loads)
        stages = 3 if target.is_nvidia and 3 * buffer_bytes <= _BUFFER_BYTES else 2
        tests_data = bool(_reads(node, _condition(ttir, culprit), earlier_iterations=True))
        work = [*dots, *feeding]
        removals = [] if tests_data or has_other_cause else _removals(ttir, obstacle, culprit, work, stages)
        if removals and num_stages in (0, 1) and not node.operation.integers("tt.num_stages"):
            removals.append(SetOption("num_stages", stages))
        yield UnpipelinedLoop(loop, loads, obstacle, culprit.operation, tests_data, stages, together(removals))


def _removals(ttir: Ttir, obstacle: LoopObstacle, culprit: Node, work: list[Node], stages: int) -> list[Change | None]:
    """Return the changes that take an obstacle away from a loop whose `work` is its dots and loads."""
    match obstacle:
        case LoopObstacle.OPTION:
            return [SetOption("num_stages", stages)]
        case LoopObstacle.OWN_STAGES:
            return [PipelineLoops(stages)]
        case LoopObstacle.WHILE:
            return [EditOperation.of(Edit.FOR_LOOP, ttir.module, culprit.operation)]
        case LoopObstacle.BRANCH:
            then = {inner for each in culprit.operation.regions[0][0].operations for inner in each.walk()}
            edit = Edit.TAKE_THEN if any(each.operation in then for each in work) else Edit.TAKE_ELSE
            return [EditOperation.of(edit, ttir.module, culprit.operation)]
        case LoopObstacle.SIDE_EFFECT:
            alike = (each for each in ttir.nodes if each.loop is culprit.loop and each.name == culprit.name)
            return [EditOperation.of(Edit.REMOVE, ttir.module, each.operation) for each in alike]
    return []


def _obstacle(ttir: Ttir, loop: Node, work: list[list[Node]], num_stages: object) -> tuple[LoopObstacle, Node]:
    """Return what blocks a loop whose `work` is its dots and its loads. What more stages do not overcome is first."""
    inside = [each for each in ttir.nodes if each.loop is loop]
    if inner := next((each for each in inside if each.name in LOOPS), None):
        return LoopObstacle.INNER_LOOP, inner
    if loop.name == "scf.while":
        return LoopObstacle.WHILE, loop
    for branch in (each for each in inside if each.name == "scf.if"):
        held = set(branch.operation.walk())
        if any(all(each.operation in held for each in nodes) for nodes in work):
            return LoopObstacle.BRANCH, branch
    if barrier := next((each for each in inside if each.name in _BARRIERS), None):
        return LoopObstacle.SIDE_EFFECT, barrier
    own = loop.operation.integers("tt.num_stages")
    if own[0] < 2 if own else num_stages in (0, 1):
        return LoopObstacle.OWN_STAGES if own else LoopObstacle.OPTION, loop
    # Assertions and prints come last, since Triton 3.6 pipelines a loop in spite of them.
    effect = next((each for each in inside if each.name in SIDE_EFFECTS), None)
    return (LoopObstacle.SIDE_EFFECT, effect) if effect else (LoopObstacle.UNKNOWN, loop)


def _reads(loop: Node, values: list[Value], *, earlier_iterations: bool) -> set[Node]:
    """Return the loop's loads and atomics that these values come from."""
    found = sources(values, lambda each: made_by(each) in _READS or (each in loop.carried and not earlier_iterations))
    return {each.node for each in found if each.node and made_by(each) in _READS and each.node.loop is loop}


def _condition(ttir: Ttir, node: Node) -> list[Value]:
    """Return what an `if` or a `while` tests, or nothing for any other operation."""
    if node.name == "scf.while":
        node = next((each for each in ttir.nodes if each.loop is node and each.name == "scf.condition"), node)
    return node.operands[:1] if node.name in ("scf.if", "scf.condition") else []


def _is_short(ttir: Ttir, loop: Node) -> bool:
    match [constant(each) for each in (loop.operands[:3] if loop.name == "scf.for" else _range_of_while(ttir, loop))]:
        case [int(start), int(end), int(step)] if step:
            return -((start - end) // step) < _FEWEST_ITERATIONS
    return False


def _range_of_while(ttir: Ttir, loop: Node) -> list[Value]:
    """Return the start, end and step of a loop such as `while i < end: i += step`, or nothing for another form."""
    match _condition(ttir, loop):
        case [Value(Node(test, "arith.cmpi", [Value(merges=[start, stepped]) as counter, end]))]:
            if predicate(test) == "lt" and made_by(stepped) == "arith.addi":
                return [start, end, *(each for each in inputs(stepped) if each is not counter)]
    return []
