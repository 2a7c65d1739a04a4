"""Traces a small probe kernel, and checks each step that its records take from the job to the reader."""

import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cached_property

from triton_trace.base.settings import Settings, misspelled_variables
from triton_trace.spool.destination import Destination
from triton_trace_collector.actions import delivery
from triton_trace_collector.actions.doctor import checks
from triton_trace_collector.actions.doctor.checks import Check, open_with_timeout
from triton_trace_collector.actions.programs import PROBE_LAUNCHES, launcher
from triton_trace_collector.base import units
from triton_trace_collector.errors import ForbiddenError, TraceError
from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_proto import endpoints, ids
from triton_trace_proto.endpoints import otel_is_disabled
from triton_trace_proto.v1.attachments_pb2 import PutRequest

_LOW_SPACE = 256 << 20


class _Warning(Exception):
    """The step works, but not as the user may expect."""


class _Skipped(Exception):
    """The step does not apply with these settings."""


class Probe:
    """The checks of one probe job. Each step's method returns what it saw, or raises TraceError if it is broken."""

    def __init__(self, settings: Settings, problems: list[str], target: str | None, timeout: float) -> None:
        self.settings = launcher.own_job(settings, "doctor")
        self._problems, self._target, self._timeout = problems, target, timeout
        self._setup_error: str | None = None
        self._unreadable: str | None = None  # why the probe cannot be read back

    def run(self) -> Iterator[Check]:
        """Check the steps in the order in which a record takes them, and stop at the first broken one."""
        links: dict[str, Callable[[], str]] = {
            "settings": self._settings,
            "triton": self._triton,
            "folder": self._folder,
            "activation": self._activation,
            "collector": self._collector,
            "job": self._job,
            "c compiler": self._c_compiler,
            "delivery": self._delivery,
            "read back": self._read_back,
            "launches": self._launches,
            "replay": self._replay,
        }
        for name, link in links.items():
            try:
                yield Check(name, "ok", link())
            except _Warning as caution:
                yield Check(name, "warning", str(caution))
            except _Skipped as reason:
                yield Check(name, "skipped", str(reason))
            except (TraceError, OSError) as error:
                yield Check(name, "broken", str(error))
                return

    def _settings(self) -> str:
        if self._problems:
            raise TraceError("; ".join(self._problems))
        if otel_is_disabled():
            raise TraceError("OTEL_SDK_DISABLED=true switches tracing off; unset it")
        if misspelled := misspelled_variables():
            raise _Warning("; ".join(misspelled))
        return f"passes={self.settings.passes} timing={self.settings.timing}"

    def _triton(self) -> str:
        launcher.require_triton()
        return f"installed for {sys.executable}"

    def _folder(self) -> str:
        path = self.settings.dir
        launcher.require_folder(path)
        free = shutil.disk_usage(path).free
        if free < _LOW_SPACE:
            raise _Warning(f"{path} has only {units.size(free)} free")
        if os.stat(path).st_mode & stat.S_IWOTH:
            raise _Warning(f"every user can write to {path}; give TRITON_TRACE_DIR a folder of your own")
        return f"{path}, {units.size(free)} free"

    def _activation(self) -> str:
        test = "import sys; sys.exit('triton_trace._activate' not in sys.modules)"
        environment = {**os.environ, "TRITON_TRACE_ENABLE": "1"}
        if subprocess.run([sys.executable, "-c", test], env=environment, capture_output=True).returncode:
            raise _Warning(
                "this Python does not run triton_trace.pth, so TRITON_TRACE_ENABLE=1 does nothing; "
                "use `triton-trace run`, or call triton_trace.enable()"
            )
        return "TRITON_TRACE_ENABLE=1 switches tracing on"

    def _collector(self) -> str:
        destination = Destination.of(self.settings)
        if destination.url is None:
            if endpoints.otel_variable("ENDPOINT"):
                raise _Skipped(
                    "OTEL_EXPORTER_OTLP_ENDPOINT is not valid, or OTEL_TRACES_EXPORTER does not list otlp, "
                    "so records stay in the folder"
                )
            raise _Skipped("none is set, so records stay in the folder")
        if not destination.is_collector:
            self._unreadable = f"the spans go to {destination.shown_url}; look for job {self.settings.job} there"
            raise _Skipped(f"{destination.shown_url} is another OTLP backend")
        with open_with_timeout(self.settings) as traces:
            try:
                traces.compiles(job=self.settings.job)
            except ForbiddenError:
                traces.take_in(attachments=[PutRequest()])  # This raises if the cause is a wrong Host header.
                self._unreadable = "this token can only write; give --token the full one to read the probe back"
        return f"{destination.url} answers"

    def _job(self) -> str:
        result = launcher.launch("probe", self.settings, self._target)
        self._setup_error = result.setup_error
        if result.warning:
            raise _Warning(result.warning)
        return result.device

    def _c_compiler(self) -> str:
        if self._setup_error:
            raise _Warning(f"on a GPU, the first launch would fail: {self._setup_error}")
        return "Triton can build its driver's helper"

    def _delivery(self) -> str:
        result = delivery.finish(self.settings, replay=False, silence_timeout=checks.TIMEOUT_SECONDS)
        if not result.done:
            raise TraceError(delivery.unfinished(result))
        url = Destination.of(self.settings).shown_url
        return f"{url} acknowledged the probe" if url else "the sidecar has converted the journal"

    @cached_property
    def _probe(self) -> CompileDetail:
        if self._unreadable:
            raise _Skipped(self._unreadable)
        with open_with_timeout(self.settings) as traces:
            rows = traces.compiles(job=self.settings.job)
            if not rows:
                raise TraceError(
                    "the probe's compile is not there; TRITON_TRACE_DEBUG=1 makes a job say what it records"
                )
            return traces.show(rows[0].id)

    def _read_back(self) -> str:
        probe = self._probe
        with open_with_timeout(self.settings) as traces:
            for stage in probe.stages:
                if ids.digest(traces.ir(probe.id, stage=stage.name)) != stage.ir:
                    raise TraceError(f"the probe's {stage.name} came back with other bytes than the job recorded")
        if not probe.stages:
            raise TraceError(f"the probe's compile {units.short_id(probe.id)} has no IR")
        return (
            f"compile {units.short_id(probe.id)} on Triton {probe.triton_version}, with {len(probe.stages)} stages' IR"
        )

    def _launches(self) -> str:
        if self.settings.timing == "off":
            raise _Skipped("TRITON_TRACE_TIMING is off")
        probe = self._probe
        if probe.launches != PROBE_LAUNCHES:
            raise TraceError(f"the probe made {PROBE_LAUNCHES} launches, but {probe.launches or 0} were counted")
        return f"all {PROBE_LAUNCHES} counted" + (", with GPU times" if probe.launch_times else "")

    def _replay(self) -> str:
        if self.settings.passes == "off":
            raise _Skipped("TRITON_TRACE_PASSES is off")
        result = delivery.finish(self.settings, timeout=self._timeout, silence_timeout=checks.TIMEOUT_SECONDS)
        id = self._probe.id
        with open_with_timeout(self.settings) as traces:
            probe = traces.show(id)
            if probe.passes_state == "pending" and not result.done:
                raise TraceError(f"the probe was not replayed: {delivery.unfinished(result)}")
            if probe.passes_state not in ("verified", "inline"):
                raise TraceError(
                    f"the probe's passes are {probe.passes_state}: {probe.passes_note or 'no reason is known'}"
                )
            traces.ir(id, pass_index=len(probe.passes) - 1)
        return f"{len(probe.passes)} passes, {probe.passes_state}"
