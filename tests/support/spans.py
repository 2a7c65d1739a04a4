"""Synthetic spans and attachments, shaped like those of a real job. Equal arguments give equal ids.

job = Process(job="train", rank=0)
gemm = job.compile("gemm")
job.replay(gemm)
job.summary(gemm, total=100)
collector.send(spans=[job.request()], attachments=[job.attachments()])
"""

import functools
import json
import time
from dataclasses import dataclass

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from triton_trace_proto import attachments, histogram, ids
from triton_trace_proto.attachments.pack import PackWriter
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.names import launches as launch_names
from triton_trace_proto.recipe import PassResult, ReplayError, ReplayResult
from triton_trace_proto.v1.attachments_pb2 import PutRequest

MS = 1_000_000
START_NS = (time.time_ns() // (60_000 * MS) - 5) * 60_000 * MS
STAGES = ("source", "ttir", "ttgir", "llir", "ptx", "cubin")
PASSES = (("ttir", "inline"), ("ttir", "canonicalize"), ("ttgir", "tritongpu-coalesce"), ("llir", "convert-to-llvm"))
BUILD = ids.digest(b"build")
OPTIONS = {
    "num_warps": 4, "num_ctas": 1, "num_stages": 3, "warp_size": 32, "enable_fp_fusion": True, "debug": False,
    "enable_reflect_ftz": True, "launch_cooperative_grid": False, "launch_pdl": False, "sanitize_overflow": True,
    "supported_fp8_dtypes": '["fp8e4b15","fp8e4nv","fp8e5"]', "deprecated_fp8_dot_operand_dtypes": '["fp8e4b15"]',
    "default_dot_input_precision": "tf32", "allowed_dot_input_precisions": '["tf32","tf32x3","ieee"]',
    "max_num_imprecise_acc_default": 1073741824, "backend_name": "cuda", "arch": "sm90", "instrumentation_mode": "",
    "extern_libs": '[["libdevice","/opt/venv/site-packages/triton/backends/nvidia/lib/libdevice.10.bc"]]',
}  # fmt: skip


def any_value(value):
    if isinstance(value, (list, tuple)):
        return AnyValue(array_value=ArrayValue(values=map(any_value, value)))
    field = {bool: "bool_value", int: "int_value", float: "double_value", str: "string_value", bytes: "bytes_value"}
    return AnyValue(**{field[type(value)]: value})


def pairs(attributes):
    given = [(key, value) for key, value in attributes.items() if value is not None]
    return [(_pair.__wrapped__ if type(value) is list else _pair)(key, value) for key, value in given]


@functools.lru_cache(1 << 14, typed=True)
def _pair(key, value):
    return KeyValue(key=key, value=any_value(value))


def request_of(spans, resource):
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add()
    group.resource.attributes.extend(pairs(resource))
    scope = group.scope_spans.add(spans=spans)
    scope.scope.name = common.SCOPE
    return request


def singly(request):
    """A request for each span."""
    for group in request.resource_spans:
        for scope in group.scope_spans:
            for span in scope.spans:
                one = ExportTraceServiceRequest()
                one.resource_spans.add(resource=group.resource).scope_spans.add(scope=scope.scope, spans=[span])
                yield one


def ir_text(kernel, variant, step, folder):
    return f'module {{ // {kernel} {variant} after {step}\n  tt.return\n}} loc("{folder}/model.py":1:0)\n'.encode()


class _NoPack(list):
    """Stands in for a PackWriter, which takes 30 ms to start."""

    def add(self, text):
        self.append(text)
        return ids.digest(text)

    def finish(self):
        return b"".join(self)


@dataclass
class Compiled:
    id: str
    kernel: str
    variant: int
    recipe: str
    code: str
    start_ns: int
    stages: dict  # name: content


class Process:
    def __init__(self, job="train", rank=0, *, name=None, start_ns=START_NS, folder=None, with_ir=True, **resource):
        self.name = name or f"{job}-{rank}"
        self.folder = folder or f"/home/{self.name}"
        self.now_ns = start_ns
        self.spans = []
        self.resource = {
            common.SERVICE_NAME: common.DEFAULT_SERVICE,
            common.HOST_NAME: f"node{(rank or 0) // 8}",
            common.PROCESS_ID: ids.derived_trace_id(self.name),
            common.PYTHON_VERSION: "3.11.7",
            common.COMMAND: ["python", "train.py", "--steps"],
            common.JOB: job,
            common.RANK: rank,
            common.TRITON_VERSION: "3.9.0",
            common.TRITON_BUILD: BUILD,
            **resource,
        }
        self._attachments = {} if with_ir else None
        self._made = 0

    def request(self):
        """The spans made since the last call."""
        spans, self.spans = self.spans, []
        return request_of(spans, self.resource)

    def attachments(self):
        made, self._attachments = self._attachments, {}
        return PutRequest(attachments=made.values())

    def span(self, name, kind, trace_id, label=(), attributes=(), *, parent=None, start_ns=None, ms=0, error=None):
        start_ns = self.now_ns if start_ns is None else start_ns
        span = Span(
            name=name,
            kind=Span.SPAN_KIND_INTERNAL,
            trace_id=bytes.fromhex(trace_id),
            span_id=bytes.fromhex(ids.span_id(trace_id, *label)),
            parent_span_id=bytes.fromhex(parent or ids.span_id(trace_id)) if label else b"",
            start_time_unix_nano=start_ns,
            end_time_unix_nano=start_ns + int(ms * MS),
            attributes=pairs({common.KIND: kind, **dict(attributes)}),
            status=None if error is None else Status(code=Status.STATUS_CODE_ERROR, message=error),
        )
        self.spans.append(span)
        return span

    def new_id(self):
        self._made += 1
        return ids.derived_trace_id(self.name, self._made)

    def compile(self, kernel="add", variant=0, *, cache="miss", status="ok", stage=None, attributes=()):
        """Compiles of one kernel and variant share a recipe. One that is not `ok` has got as far as `stage`."""
        compile_id, start_ns = self.new_id(), self.now_ns
        made = STAGES[: STAGES.index(stage)] if stage else STAGES
        stages = {name: ir_text(kernel, variant, name, self.folder) for name in made}
        digests = {name: self._attach(text, ir_text(kernel, variant, name, "/@0")) for name, text in stages.items()}
        recipe = self._attach(f'{{"recipe": "{kernel} {variant}"}}'.encode())
        code = ids.digest(f"code {kernel} {variant}".encode())
        for name in (*made, *([stage] if stage and status != "running" else [])) if cache == "miss" else ():
            known = {names.STAGE: name, names.IR_DIGEST: digests.get(name), names.IR_SIZE: len(stages.get(name, ""))}
            self.span(f"stage {name}", common.KIND_STAGE, compile_id, ("stage", name), known, ms=10)
            self.now_ns += 10 * MS
        self.now_ns += 2 * MS
        known = {
            common.COMPILE_ID: compile_id,
            **_facts(kernel, variant),
            names.SOURCE_DIGESTS: [self._attach(_source(kernel))],
            names.CACHE: cache,
            names.CACHE_DIR: f"{self.folder}/.triton/cache",
            names.CALL_FILE: f"{self.folder}/train.py",
            names.IR_STAGES: list(stages),
            names.IR_DIGESTS: list(digests.values()),
            names.IR_SIZES: [len(text) for text in stages.values()],
            names.PATHS: [self.folder],
            names.RECIPE_ID: recipe,
            names.CODE_FINGERPRINT: code if "ptx" in made else None,
            names.INSTRUCTIONS_FINGERPRINT: code if "ptx" in made else None,
        }
        compiled = Compiled(compile_id, kernel, variant, recipe, code, start_ns, stages)
        ms = (self.now_ns - start_ns) / MS
        if status == "running":
            known |= {names.STAGE: stage, **dict(attributes)}
            self.span("running", common.KIND_PROGRESS, compile_id, ("progress", stage), known, start_ns=start_ns, ms=ms)
            return compiled
        error = None if status == "ok" else "it went wrong"
        if error:
            known |= {names.ERROR_TYPE: "RuntimeError", names.ERROR_MESSAGE: error, names.ERROR_STAGE: stage}
        known |= {names.STATUS: status, **dict(attributes)}
        self.span(
            f"compile {kernel}", common.KIND_COMPILE, compile_id, (), known, start_ns=start_ns, ms=ms, error=error
        )
        return compiled

    def replay(self, compiled, outcome="ok", *, stage=None, inline=False, passes=PASSES, **fields):
        """With `stage`, the replay ends in that stage's last pass."""
        pack = _NoPack() if self._attachments is None else PackWriter()
        input_ir = pack.add(ir_text(compiled.kernel, compiled.variant, "parsing", self.folder))
        steps = []
        for in_stage, name in passes if outcome != "gave_up" else ():
            if stage is None or STAGES.index(in_stage) <= STAGES.index(stage):
                text = ir_text(compiled.kernel, compiled.variant, f"pass {name}", self.folder)
                steps.append(
                    PassResult(
                        name=name, stage=in_stage, duration_ms=2, changed=True, ir=pack.add(text), size=len(text)
                    )
                )
        error = None if outcome == "ok" else ReplayError(type="Trouble", message="in replay", stage=stage)
        if stage:
            steps[-1] = msgspec.structs.replace(steps[-1], ir=None)
            error = msgspec.structs.replace(
                error, pass_name=steps[-1].name, diagnostics=f"{self.folder}/model.py:1: no"
            )
        packed = attachments.packed(pack.finish())
        if self._attachments is not None:
            self._attachments[packed.digest] = packed
        defaults = {"code_fingerprint": compiled.code, "registers": 32, "spill_store_bytes": 0} if not error else {}
        result = ReplayResult(
            outcome=outcome,
            timing="wall" if inline else "cpu",
            compile_id=compiled.id,
            paths=[self.folder],
            input_ir=input_ir,
            passes=steps,
            pack=packed.digest,
            error=error,
            **defaults | fields,
        )
        known = {
            names.RECIPE_ID: None if inline else compiled.recipe,
            common.COMPILE_ID: compiled.id,
            names.REPLAY_RESULT: msgspec.json.encode(result).decode(),
            names.REPLAY_OUTCOME: outcome,
            names.REPLAY_DIGESTS: [packed.digest],
        }
        trace_id = compiled.id if inline else ids.recipe_trace_id(compiled.recipe)
        label = ("inline",) if inline else ("gave up",) if outcome == "gave_up" else ()
        self.span(f"replay {compiled.kernel}", common.KIND_REPLAY, trace_id, label, known, ms=8)
        return result

    def load(self, compiled, *, fails=False):
        known = {common.COMPILE_ID: compiled.id, common.KERNEL_NAME: compiled.kernel, names.SHARED_BYTES: 1024}
        if fails:
            known |= {names.ERROR_TYPE: "OutOfResources", names.ERROR_MESSAGE: "out of shared memory"}
            known |= {names.RESOURCE_NAME: "shared memory", names.RESOURCE_REQUIRED: 1024, names.RESOURCE_LIMIT: 512}
        self.span("load", common.KIND_LOAD, compiled.id, ("load",), known, ms=1, error="no room" if fails else None)

    def launch(self, compiled, index=0, *, gpu_us=None, reading="held", benchmark=False, n=786432):
        arguments = [{"name": "x", "dtype": "float32", "shape": [1024, 768], "strides": [768, 1], "alignment": 256}]
        known = {
            common.COMPILE_ID: compiled.id,
            common.KERNEL_NAME: compiled.kernel,
            launch_names.INDEX: index,
            launch_names.GRID: [96, 1, 1],
            launch_names.ARGUMENTS: json.dumps([*arguments, {"name": "n", "value": n}]),
            launch_names.GPU_TIME_NS: gpu_us and int(gpu_us * 1000),
            launch_names.READING: gpu_us and reading,
            launch_names.BENCHMARK: benchmark or None,
        }
        label = ("launch", self.name, index)
        self.span(f"launch {compiled.kernel}", common.KIND_LAUNCH, compiled.id, label, known, ms=0.02)

    def summary(self, compiled, total, *, sequence=0, final=True, count=None, benchmark=0, slowed=False, **times_us):
        """`held=[10, 12]` gives the GPU times, in µs, of that kind of reading."""
        known = {
            common.COMPILE_ID: compiled.id,
            common.KERNEL_NAME: compiled.kernel,
            launch_names.COUNT: total if count is None else count,
            launch_names.SEQUENCE: sequence,
            launch_names.TOTAL: total,
            launch_names.BENCHMARK_TOTAL: benchmark,
            launch_names.FINAL: final,
        }
        if slowed:
            slowdown = {"number": 1, "start_ns": self.now_ns, "end_ns": None, "usual_ns": 60_000, "slow_ns": 120_000}
            known[launch_names.SLOWDOWN] = json.dumps(slowdown)
        for reading, times in times_us.items():
            known[launch_names.HISTOGRAM_PREFIX + reading] = [
                n for us in times for n in (histogram.bucket(us * 1e3), 1)
            ]
        trace_id = ids.derived_trace_id(self.name, "launches", sequence)
        self.span(f"launches {compiled.kernel}", common.KIND_LAUNCH_SUMMARY, trace_id, (compiled.id,), known, ms=60)

    def autotune(self, trace_id, compiles, winner=0):
        """Each compile should have had `trace_id` as its AUTOTUNE_ID."""
        kernel = compiles[0].kernel
        known = {common.KERNEL_NAME: kernel, launch_names.TUNER: "triton", launch_names.WINNER: winner}
        self.span(f"autotune {kernel}", common.KIND_AUTOTUNE, trace_id, (), known | {launch_names.KEY: "(1024,)"}, ms=5)
        for index, compiled in enumerate(compiles):
            known = {
                common.COMPILE_ID: compiled.id,
                launch_names.CONFIG_INDEX: index,
                launch_names.CONFIG: json.dumps({"kwargs": {"BLOCK": 64 << compiled.variant}, "num_warps": 4}),
                launch_names.CONFIG_TIME_MS: 1.0 + index,
            }
            self.span(f"config {index}", common.KIND_AUTOTUNE_CONFIG, trace_id, (index,), known, ms=1)

    def mark(self, name):
        self.span(f"mark {name}", common.KIND_MARK, self.new_id(), (), {common.MARK_NAME: name})

    def dropped(self, what, reason, count):
        known = {common.DROPPED_WHAT: what, common.DROPPED_REASON: reason, common.DROPPED_COUNT: count}
        self.span("dropped", common.KIND_DROPPED, self.new_id(), (), known)

    def _attach(self, content, base=None):
        digest = ids.digest(content)
        if self._attachments is not None:
            if base is not None:
                self._attach(base)
            self._attachments[digest] = attachments.whole(content) if base is None else attachments.delta(content, base)
        return digest


def _source(kernel):
    return f"def {kernel}(x, n, BLOCK: tl.constexpr):\n    pass\n".encode()


@functools.lru_cache(4096)
def _facts(kernel, variant):
    arguments = [
        *({"name": name, "type": "*fp32", "attributes": {"tt.divisibility": 16}} for name in ("x", "y", "out")),
        {"name": "n", "type": "i32"},
        {"name": "BLOCK", "type": "constexpr", "value": str(64 + variant), "declared_constexpr": True},
    ]
    functions = [{"name": kernel, "file": "/src/model.py", "line": 1, "digest": ids.digest(_source(kernel))}]
    return {
        common.KERNEL_NAME: kernel,
        names.HASH: ids.digest(f"hash {kernel} {variant}".encode()),
        names.TARGET: "cuda:90",
        names.FRONTEND: "jit",
        names.SIGNATURE: f"x: *fp32, y: *fp32, out: *fp32, n: i32, BLOCK={64 + variant}",
        names.ARGUMENTS: json.dumps(arguments),
        **{names.OPTION_PREFIX + name: value for name, value in OPTIONS.items()},
        names.TOOLCHAIN: "ptxas 12.9.86-90",
        names.SOURCE_FUNCTIONS: json.dumps(functions),
        names.SOURCE_GLOBALS: "{}",
        names.SOURCE_FIRST_LINE: 1,
        names.CALL_LINE: 40,
        names.CALL_FUNCTION: "step",
        names.PASSES_MODE: "replay",
        names.SHARED_BYTES: 1024,
    }


def eventful_job(job="train"):
    """Two ranks with one of everything. Returns their processes."""
    ranks = [Process(job, rank) for rank in range(2)]
    for rank, process in enumerate(ranks):
        open_before = process._made
        process.compile("gemm", status="running", stage="ttir")
        process._made, process.now_ns = open_before, START_NS
        gemm = process.compile("gemm", cache="hit" if rank else "miss")
        process.load(gemm)
        process.launch(gemm, gpu_us=30)
        process.summary(gemm, 5, sequence=0, final=False, held=[30])
        process.summary(gemm, 9, sequence=1, count=4, held=[30, 40])
        if rank == 0:
            process.replay(gemm, "gave_up")
            process.replay(gemm, warnings=["slow"])
            process.replay(process.compile("broken", status="failed", stage="ttgir"), "failed", stage="ttgir")
            tuning = process.new_id()
            configs = [process.compile("tuned", variant, attributes={names.AUTOTUNE_ID: tuning}) for variant in (0, 1)]
            process.load(configs[1], fails=True)
            process.autotune(tuning, configs)
            process.dropped("pass IR", "disk cap", 3)
        process.mark("warm")
    return ranks
