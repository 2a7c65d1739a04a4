"""Turns a recorded compile and the requested changes into a worker's task."""

import functools
import os
import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

from triton_trace.hooks.compiles.variables import TOOLS
from triton_trace_collector.actions import trust
from triton_trace_collector.actions.recompile import pointer_ranges
from triton_trace_collector.actions.recompile.changes import Changes
from triton_trace_collector.actions.recompile.given_options import GivenOptions, given_options
from triton_trace_collector.actions.targets import known_target
from triton_trace_collector.actions.trust import TrustedRecord
from triton_trace_collector.bundle.script import values
from triton_trace_collector.bundle.script.arguments import SourceArguments, argument_paths, source_arguments
from triton_trace_collector.bundle.script.functions import Functions
from triton_trace_collector.bundle.script.modules import write_modules
from triton_trace_collector.bundle.script.settings import compiler_variables
from triton_trace_collector.bundle.script.values import UnrepeatableError, literal
from triton_trace_collector.errors import NotFoundError, TraceError
from triton_trace_collector.queries.registry import Queries
from triton_trace_proto import backends
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.recompile_tasks import IrFile, ProbeAnswer, Source, Task

_CALL_SITE = (names.CALL_FILE, names.CALL_LINE, names.CALL_FUNCTION)
_NUMBER_BOOLEAN_OR_TYPE = re.compile(r"-?[\d.e+-]+|True|False|triton\.language\.\w+")
_OPTIONS_IN_IR = {"num_warps": r'"ttg\.num-warps" = (\d+)', "num_ctas": r'"ttg\.num-ctas" = (\d+)'}


@dataclass
class Plan:
    """A task, with what its compile's span inherits from the original, and what the user should know about it."""

    task: Task
    attributes: dict[str, Any]
    notes: list[str] = field(default_factory=list)


class Planner:
    def __init__(self, traces: Queries, changes: Changes, triton: ProbeAnswer) -> None:
        self._changes, self._triton = changes, triton
        self._read = functools.cache(functools.partial(trust.read_attachment, traces))
        self._show = functools.lru_cache(1)(traces.show)
        self.constexprs: set[str] = set()  # the names that --set could have, besides options

    def plan(self, record: TrustedRecord) -> Plan:
        """Raises UnrepeatableError if the compile cannot be rebuilt, and TraceError if a change does not fit it."""
        known, given = record.attributes, given_options(record)
        before = known.text(names.TARGET) or ""
        if not before or not (self._changes.target or known_target(before)):
            raise UnrepeatableError(
                f"its target {before} is not known: give --target" if before else "it had no target"
            )
        task = Task(
            kernel=known.text(common.KERNEL_NAME) or "",
            target=self._changes.target or before,
            source=None,
            ir=self._changes.ir,
            options=given.options,
            possible_defaults=given.possible_defaults,
            original_target=before if given.possible_defaults and known_target(before) else None,
            variables=self._variables(record),
        )
        plan = Plan(task, {name: known[name] for name in _CALL_SITE if name in known})
        if known.text(names.FRONTEND) == "inductor":
            self._adapt_to_inductor(record, plan)
        elif given.possible_defaults:
            plan.notes.append(
                "The options that the job gave were not recorded: those that differ from the default were kept."
            )
        if known.text(names.FRONTEND) == "file":
            task.ir = task.ir or self._recorded_ir(record, task)
        else:
            try:
                task.source = self._source(record, given, plan)
            except UnrepeatableError as error:
                if task.ir is None:
                    raise
                plan.notes.append(f"It was compiled from the file alone, since {error}.")
        if overridden := known.array(names.OVERRIDDEN, str):
            plan.notes.append(f"The job replaced its {' and '.join(overridden)} with a file, which is not repeated.")
        if self._changes.ir:
            _fit_to_ir(task, self._changes.ir, known.text(names.SYMBOL))
        task.options |= {
            name: value.plain for name, value in self._changes.values.items() if name in self._triton.options
        }
        return plan

    def _source(self, record: TrustedRecord, given: GivenOptions, plan: Plan) -> Source:
        known, inputs = record.attributes, record.inputs
        if names.ARGUMENTS not in known and known.text(names.ERROR_STAGE) == "options":
            raise UnrepeatableError("Triton refused its options before its arguments were recorded")
        try:
            texts = {function.digest: self._read(function.digest) for function in inputs.functions}
        except NotFoundError:
            raise UnrepeatableError("its Python source was dropped or pruned") from None
        functions = Functions(inputs.functions, known, texts, is_trusted=True)
        if names.ARGUMENTS not in known:
            raise UnrepeatableError("its arguments were not recorded")
        replaced = {name: value.code for name, value in self._changes.values.items()}
        is_inductors = known.text(names.FRONTEND) == "inductor"
        modules = write_modules(functions, inputs.functions, is_inductors=is_inductors, replaced=replaced)
        declared = {each.name: each.value or "" for each in inputs.arguments if each.declared_constexpr}
        self._check_values(plan, declared)
        for entry in functions.entries:
            self._check_values(plan, {name: str(to[-1]) for name, to in entry.names.items() if to[:1] == ["constexpr"]})
        new_arguments = {name: code for name, code in replaced.items() if name in declared}
        arguments = source_arguments(functions, inputs.arguments, known, new_arguments)
        self._specialize(record, arguments, given, plan)
        parts = ", ".join(map(literal, (arguments.signature, arguments.constexprs, arguments.attributes)))
        expression = f"{arguments.source_class}({functions.names[0]}, {parts})"
        code = "\n".join([expression, *(line for each in modules for line in (each.decorator, *each.statements))])
        return Source(
            preamble="\n".join(["import triton", *values.needs_of(code)]),
            modules=modules,
            expression=expression,
            symbol=known.text(names.SYMBOL),
            is_launch=given.specialized is not None,
        )

    def _check_values(self, plan: Plan, constexprs: dict[str, str]) -> None:
        """Notes these constexprs, and refuses a word such as `no` for one whose recorded value is not a string."""
        self.constexprs |= constexprs.keys()
        for name, value in self._changes.values.items():
            if value.is_word and _NUMBER_BOOLEAN_OR_TYPE.fullmatch(constexprs.get(name, "")):
                raise TraceError(
                    f"--set {name} is {value.plain!r}, but {plan.task.kernel} has {constexprs[name]} there"
                )

    def _specialize(self, record: TrustedRecord, source: SourceArguments, given: GivenOptions, plan: Plan) -> None:
        """Gives the arguments the attributes that a launch on the new target would give them."""
        known, arguments = record.attributes, record.inputs.arguments
        paths = argument_paths(arguments)
        for each in arguments:
            if each.value is None and paths[each.name] in (given.specialized or ()):
                source.attributes.setdefault(paths[each.name], [])
        was_amd, is_amd = (backends.of_target(each) is backends.HIP for each in (known[names.TARGET], plan.task.target))
        if not is_amd:
            for own in source.attributes.values():
                own[:] = [each for each in own if each != pointer_ranges.ATTRIBUTE]
        elif not was_amd and (pointers := self._pointers_to_mark(record, given)):
            small, note = pointer_ranges.within_2gb(pointers, self._show(record.id).first_launches)
            plan.notes += filter(None, [note])
            for name in small:
                source.attributes.setdefault(paths[name], []).append(pointer_ranges.ATTRIBUTE)

    def _pointers_to_mark(self, record: TrustedRecord, given: GivenOptions) -> list[str]:
        known, inputs = record.attributes, record.inputs
        pointers = [each.name for each in inputs.arguments if each.type.startswith("*")]
        if known.text(names.FRONTEND) == "inductor":
            kernel, version = inputs.functions[0], record.resource.text(common.TORCH_VERSION)
            text = self._read(kernel.digest).decode(errors="replace")
            return pointers if pointer_ranges.inductor_marks(kernel.name, text, version) else []
        if given.specialized is not None:
            paths = argument_paths(inputs.arguments)
            return [name for name in pointers if paths[name] in given.specialized]
        # A direct call of triton.compile names the attributes itself. An older record is taken for a launch.
        return pointers if given.possible_defaults else []

    def _adapt_to_inductor(self, record: TrustedRecord, plan: Plan) -> None:
        before, now = backends.of_target(record.attributes[names.TARGET]), backends.of_target(plan.task.target)
        if before is not now:  # Inductor keeps its device asserts only on NVIDIA
            plan.task.options["debug"] = now is backends.CUDA
        if origin := self._show(record.id).torch:
            plan.attributes[names.TORCH_COMPILE_ID] = origin.compile_id
            plan.attributes[names.TORCH_DIRECTION] = origin.direction
            plan.attributes[names.MODEL_LINES] = msgspec.json.encode(origin.model_lines).decode()

    def _variables(self, record: TrustedRecord) -> dict[str, str]:
        inputs = record.inputs
        variables = compiler_variables(inputs)
        if self._changes.target:
            variables.pop("TRITON_OVERRIDE_ARCH", None)
        if self._has_same_triton(record):  # another Triton comes with its own ptxas
            tools = {name: path for name, path in inputs.environment.items() if name in TOOLS}
            variables |= {name: path for name, path in tools.items() if os.path.exists(path)}
        return variables

    def _recorded_ir(self, record: TrustedRecord, task: Task) -> IrFile:
        """Return the file that the job compiled. Only TTIR is the same for every target."""
        known = record.attributes
        stages = zip(known.array(names.IR_STAGES, str), known.array(names.IR_DIGESTS, str), strict=False)
        stage, digest = next(stages, ("", ""))
        if stage not in backends.TEXT_STAGES:
            raise UnrepeatableError("the file that it was compiled from was not recorded")
        if not self._has_same_triton(record) or (stage != "ttir" and task.target != known[names.TARGET]):
            raise UnrepeatableError(
                f"it was compiled from a .{stage} file, which is for the job's own Triton and target"
            )
        try:
            return IrFile(stage, self._read(digest).decode(errors="replace"))
        except NotFoundError:
            raise UnrepeatableError("the file that it was compiled from was dropped or pruned") from None

    def _has_same_triton(self, record: TrustedRecord) -> bool:
        return record.resource.text(common.TRITON_VERSION) == self._triton.triton_version


def _fit_to_ir(task: Task, ir: IrFile, symbol: str | None) -> None:
    """Checks that the edited IR is of this kernel and target, and takes the options that it fixes from it."""
    if not re.search(rf"\b{re.escape(symbol or task.kernel)}\b", ir.text):
        raise TraceError(f"the file of --ir does not define the kernel {task.kernel}")
    backend = backends.of_target(task.target)
    is_gluon = "Gluon" in task.source.expression.partition("(")[0] if task.source else ir.stage == "glir"
    stages = ["glir" if is_gluon else "ttir", "ttgir", "llir", backend.assembly if backend else ""]
    if ir.stage not in stages:
        raise TraceError(f"--ir is a .{ir.stage} file, but {task.kernel} for {task.target} has {', '.join(stages)}")
    if (written := re.search(r'ttg\.target = "([^"]+)"', ir.text)) and written[1] != task.target:
        raise TraceError(
            f"the file of --ir is for {written[1]}, not {task.target}; only a .ttir file fits every target"
        )
    for name, pattern in _OPTIONS_IN_IR.items():
        if ir.stage == "ttgir" and (found := re.search(pattern, ir.text)):
            task.options[name] = int(found[1])
