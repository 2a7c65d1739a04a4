"""One compile, from its beginning to its end. Each step is journaled before the work that could kill the process."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from triton_trace.base import clock, guard
from triton_trace.base.guard import guarded
from triton_trace.hooks.compiles import facts, failures, source_facts, sources, variables
from triton_trace.journal import Attributes, Span, Value, records
from triton_trace.passes import triton_versions
from triton_trace.recording.callers import Caller
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import ids
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.names import context as context_names


class CompileRef(NamedTuple):
    """Identifies a recorded compile, for the loads, launches and autotunings that refer to it."""

    id: str
    kernel: str
    hash: str | None


class OpenCompile:
    """A compile in progress, whose methods write its journal records. Listeners get it when it has ended."""

    def __init__(self, tracer: Tracer, kernel: str, on_end: Callable[["OpenCompile"], object]) -> None:
        self._tracer, self._on_end = tracer, on_end
        self.id = ids.new_trace_id()
        self.kernel = kernel
        self.recorded = tracer.recording and tracer.settings.traces(kernel)
        self.hash: str | None = None
        self.status = "running"
        self.cache = "miss"
        self.stage: str | None = None
        self.options: dict[str, Any] = {}
        self.ir: dict[str, str | bytes] = {}
        self.error: BaseException | None = None
        self.attributes: Attributes = {}
        self.functions: list[sources.Function] = []
        self.start_ns = self.end_ns = clock.now_ns()

    @property
    def ref(self) -> CompileRef:
        return CompileRef(self.id, self.kernel, self.hash)

    @property
    def frontend(self) -> Value:
        return self.attributes.get(names.FRONTEND)

    @guarded
    def begin(self, caller: Caller | None, attributes: Attributes, function: Any = None, source: Any = None) -> None:
        """Records the start of the compile, with the Python source of `function` and the arguments in `source`."""
        caller = caller or Caller({}, [])
        described = self._source_attributes(function, source) or {}
        self.attributes = {
            common.KERNEL_NAME: self.kernel,
            **described,
            **caller.attributes,
            names.PASSES_MODE: self._tracer.settings.passes,
            names.LAUNCHES_COUNTED: False if self._tracer.settings.timing == "off" else None,
            **attributes,
        }
        if self.recorded:
            self._tracer.describe_process()
            record = records.CompileBegin(t=self.start_ns, attributes=self.attributes, links=caller.links, id=self.id)
            self._record(record, [function.content() for function in self.functions])

    @guarded
    def record_recipe(
        self,
        *,
        hash: str | None,
        target: Any,
        options: Mapping[str, Any],
        keyed_variables: Mapping[str, str],
        source_stage: str = "source",
        gluon: bool = False,
        default_tools: Mapping[str, str] | None = None,
        attributes: Attributes | None = None,
    ) -> None:
        """Records the hash, target, options and variables. Replay starts from the output of `source_stage`."""
        self.hash, self.options = hash, dict(options)
        tools = {**(default_tools or {}), **variables.present(variables.TOOLS)}
        # As the user spelled them: Triton turns 0 into "false".
        environment = {**keyed_variables, **variables.present((*variables.ALLOWED, *keyed_variables)), **tools}
        found: Attributes = {
            names.HASH: hash,
            names.TARGET: facts.target_name(target),
            names.ENV_KEYED: sorted(keyed_variables),
            **facts.option_attributes(options),
            **{names.ENV_PREFIX + name: value for name, value in environment.items()},
            **(attributes or {}),
            **source_facts.global_attributes(*(function.jit for function in self.functions)),
        }
        self.attributes |= found
        if self.recorded:
            self._tracer.describe_process({common.TRITON_BUILD: triton_versions.triton_build()})
            recipe = records.RecipeInputs(
                source_stage=source_stage,
                language="gluon" if gluon else "triton",
                target={"backend": target.backend, "arch": target.arch, "warp_size": target.warp_size},
                options=self.options,
                env={**environment, **keyed_variables},
                tools=tools,
                cwd=_working_folder(),
            )
            self._record(records.CompileFacts(attributes=found, recipe=recipe, id=self.id))

    @guarded
    def start_stage(self, name: str) -> None:
        self.stage = name
        self._record(records.StageBegin(t=clock.now_ns(), name=name, id=self.id))

    @guarded
    def record_outputs(self, outputs: Mapping[str, str | bytes]) -> None:
        """Records the IR or binary of each given stage."""
        self.ir |= outputs
        if self.recorded and outputs:
            blobs = [_as_bytes(content) for content in outputs.values()]
            self._record(records.StageOutput(t=clock.now_ns(), stages=list(outputs), id=self.id), blobs)

    @guarded
    def record_pass_input(self, text: str | bytes) -> None:
        self._record(records.InlinePass(id=self.id), [_as_bytes(text)])

    @guarded
    def record_pass(self, name: str, options: str, duration_ns: int, text: str | bytes | None) -> None:
        """Records a pass that ran under PASSES=inline. `text` is the IR after it, or None if it failed."""
        blobs = [] if text is None else [_as_bytes(text)]
        self._record(records.InlinePass(name=name, options=options, ns=duration_ns, id=self.id), blobs)

    @guarded
    def finish(
        self, error: BaseException | None = None, *, hit: bool | None = False, attributes: Attributes | None = None
    ) -> None:
        """Records the end of the compile and calls the listeners. `hit` is None if the cache's part is not known."""
        self.end_ns, self.error = clock.now_ns(), error
        self.status, self.cache = "ok" if error is None else "failed", "hit" if hit else "miss"
        ending: Attributes = {
            names.STATUS: self.status,
            names.CACHE: None if hit is None else self.cache,
            **(attributes or {}),
        }
        if error is not None:
            ending |= self._error_attributes(error) or {names.ERROR_TYPE: type(error).__name__}
        self.attributes |= ending
        self._record(records.CompileEnd(t=self.end_ns, attributes=ending, id=self.id))
        was_waited_for = self.attributes.get(names.CACHE_LAYER) != "memory"  # or it only predates tracing
        if self.recorded and was_waited_for and context_names.REQUEST_SPAN_ID in self.attributes:
            from triton_trace.recording import requests

            name = f"compile {self.kernel}"
            span = Span(name, self.id, ids.span_id(self.id), None, self.start_ns, self.end_ns, self.attributes)
            requests.record_wait(self._tracer, span)
        guard.debug(f"compile {self.id[:12]} of {self.kernel}: {self.status}, cache {self.cache}")
        try:
            self._on_end(self)
        finally:
            self.error = None  # its frames lead back to this object, and that cycle would keep the job's tensors

    @guarded
    def _source_attributes(self, function: Any, source: Any) -> Attributes:
        if function is None:
            return {}
        self.functions = sources.functions_of(function, getattr(source, "constants", {}).values())
        arguments = {} if source is None else facts.argument_attributes(source)
        return {**source_facts.source_attributes(function, self.functions, source), **arguments}

    @guarded
    def _error_attributes(self, error: BaseException) -> Attributes:
        # Before its first stage, a compile checks its options, hashes the source and looks in the cache.
        failure = failures.error_attributes(error, self.stage or "source", self.functions)
        if self.stage is None and not self.options and names.ERROR_FILE not in failure:
            failure[names.ERROR_STAGE] = "options"
            place = {names.ERROR_FILE: names.CALL_FILE, names.ERROR_LINE: names.CALL_LINE}
            failure |= {name: self.attributes.get(origin) for name, origin in place.items()}
        return failure

    def _record(self, record: records.CompileRecord, blobs: Sequence[bytes] = ()) -> None:
        if self.recorded:
            self._tracer.record(record, blobs)


def _working_folder() -> str:
    try:
        return os.getcwd()
    except (FileNotFoundError, PermissionError):
        return ""


def _as_bytes(content: str | bytes) -> bytes:
    return content if isinstance(content, bytes) else content.encode(errors="surrogateescape")
