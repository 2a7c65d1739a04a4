"""Feeds damaged texts to the parsers of IR locations, compiler logs and profiles, under caps on memory and CPU time.

python -m tests.support.fuzz_parsers SEED ROUNDS
"""

import contextlib
import gzip
import random
import resource
import signal
import sys

from tests.proto.test_locations import LLVM, MLIR, PTX
from tests.support.programs import ROOT
from tests.tracer.replay.test_diagnostics import FAILURE, LOG
from triton_trace.replay import diagnostics
from triton_trace_collector.analysis.lines import profiles
from triton_trace_collector.errors import TraceError
from triton_trace_proto import backends
from triton_trace_proto.ir import lines, locations, portable

PROFILE = "\n".join(gzip.decompress((ROOT / "tests/data/ncu/sass.csv.gz").read_bytes()).decode().split("\n")[:4])
SASS = "    /*0000*/        LDC R1, c[0x0][0x28] ;\n    /*0010*/        S2R R12, SR_TID.X ;\n"
PIECES = ['"', "\\", "\n", " ", "\t", "(", "{", "}", ":", ";", ",", "/", "9", "²", "\0", "é", "#loc4", " loc(", "!4"]
SECONDS_EACH = 5  # A text has at most about 200 kB: only a parser that is not linear comes near this.


def read_locations(text):
    for stage in ("ttgir", "llir", "ptx", "amdgcn", "sass"):
        count = text.count("\n") + 1
        assert all(1 <= line <= count for line in locations.frames(stage, text))
        assert all(1 <= each.line <= each.last_line <= count for each in lines.instructions(stage, text))
        portable.portable(stage, text.encode(), portable.path_table(text.encode()))
    for stage in backends.ASSEMBLY_STAGES:
        portable.instructions_fingerprint(stage, text.encode())


def read_log(text):
    assert len(diagnostics.warnings(text, diagnostics.ptxas_resources(text).warnings)) <= 51
    diagnostics.amdgcn_resources(text)
    diagnostics.crash_message(text)
    diagnostics.failure_place(diagnostics.failure_text(text), PTX)
    portable.relocate_message(text, ["/my dir", ""], ["/a", "/b"])


def read_profile(text):
    with contextlib.suppress(TraceError):
        assert len(profiles.samples_of(SASS, text.encode(), "k", [])) == 2


def damaged(text, chance):
    for _ in range(chance.randint(1, 4)):
        start = chance.randrange(len(text) + 1)
        end = start + chance.choice((0, 1, 5, 40, 200))
        piece = chance.choice([*PIECES, *[text[start:end]] * 8, ""])
        repeats = chance.choice((*[1] * 20, 2, 2, 30, 50_000 // max(len(piece), 1)))
        text = text[:start] + piece * repeats + text[end:]
    return text


def main(seed, rounds):
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    seeds = {read_locations: (MLIR, LLVM, PTX), read_log: (LOG.format(1, 2, 3), FAILURE), read_profile: (PROFILE,)}
    for number in range(rounds):
        chance = random.Random(f"{seed}/{number}")
        for read, texts in seeds.items():
            signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_EACH)
            try:
                read(damaged(chance.choice(texts), chance))
            except BaseException:
                print(f"{read.__name__} failed in round {number} of seed {seed}", file=sys.stderr)
                raise


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
