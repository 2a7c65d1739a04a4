"""Makes recipes of real compiles in the test's own process, and replays them without a sidecar."""

import contextlib
import dataclasses
import os
import sys
from pathlib import Path
from unittest import mock

import triton

from triton_trace.passes.triton_versions import triton_build
from triton_trace.replay.queue import ReplayQueue
from triton_trace.replay.recipes import make_recipe
from triton_trace.replay.task import Origin, Task
from triton_trace_proto import attachments, backends, folder, ids
from triton_trace_proto.attachments.pack import Pack
from triton_trace_proto.ir import portable

ORIGIN = Origin(python=sys.executable, triton_path=str(Path(triton.__file__).parents[1]))
PTXAS = str(Path(triton.__file__).parent / "backends/nvidia/bin/ptxas")


def compiling_in(path):
    return mock.patch.dict(os.environ, TRITON_CACHE_DIR=str(path), TRITON_DEFAULT_FP_FUSION="1")


def order(kernel, *, stage="source", source=None, foreign=False, env=None, options=None, **task):
    """The arguments of `ReplayQueue.add` for a compiled kernel. `source` replaces its IR."""
    text = (source or kernel.asm[stage]).encode()
    paths = portable.path_table(text)
    text = portable.portable(stage, text, paths)
    recorded = kernel.metadata._asdict()
    recipe, origin = make_recipe(
        source=text,
        source_stage=stage,
        language="triton",
        target=dataclasses.asdict(recorded.pop("target")),
        options=recorded | (options or {}),
        env=env or {},
        triton_version=triton.__version__,
        triton_build=triton_build(),
        origin=ORIGIN,
        paths=paths,
    )
    fields = {"compile_id": ids.new_trace_id(), "kernel": kernel.name, "paths": paths, **task}
    return Task(recipe_id=ids.digest(recipe.encode()), origin=None if foreign else origin, **fields), recipe, text


def fingerprint(kernel):
    stage = next(stage for stage in backends.ASSEMBLY_STAGES if stage in kernel.asm)
    return portable.fingerprint(stage, kernel.asm[stage].encode())


class Replays:
    """A queue and what it has published."""

    def __init__(self, home, claims=None, **arguments):
        self.spool = folder.Spool.of_this_host(str(home))
        self.results, self.contents, self.trials = {}, {}, {}
        self.queue = ReplayQueue(self.spool, self, claims, **{"max_processes": 1, **arguments})
        self.queue.hurry = True

    def publish(self, task, result, made):
        assert task.recipe_id not in self.results
        self.results[task.recipe_id] = result
        for attachment in made:
            content = attachments.decode(attachment)
            self.contents |= dict(Pack(content)) if attachment.digest == result.pack else {attachment.digest: content}
        return True

    def publish_trial(self, saved, result):
        self.trials[saved.task.id] = result

    def finish(self):
        while self.queue.pending():
            if not self.queue.step():
                self.queue.wait(0.05)

    def replay(self, task, *contents):
        """The result, or why the recipe was left."""
        self.queue.add(task, *contents)
        self.finish()
        return self.results.get(task.recipe_id) or self.queue.unplayable[task.recipe_id]


@contextlib.contextmanager
def replaying(home, claims=None, **arguments):
    replays = Replays(home, claims, **arguments)
    with contextlib.closing(replays.queue):
        yield replays


def program(path, script):
    """A stand-in for ptxas that tells the real version, and otherwise runs a Python script."""
    start = f"import os, sys\nif '--version' in sys.argv: os.execv({PTXAS!r}, sys.argv)\n"
    path.write_text(f"#!{sys.executable} -S\n{start}{script}\n")
    path.chmod(0o700)
    return {"TRITON_PTXAS_PATH": str(path), "TRITON_PTXAS_BLACKWELL_PATH": str(path)}
