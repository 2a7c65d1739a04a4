"""What a label costs in the job, and how quickly an index finds compiles by label.

    python benchmarks/labels.py [--compiles 1000000] [--clickhouse]

Only the compiles' rows and label facts are written, so that a million fill in minutes.
"""

import argparse
import contextlib
import statistics
import tempfile
import time
import timeit

import msgspec

import triton_trace
from triton_trace_collector.model.reader import CompileFilter
from triton_trace_collector.store import sqlite
from triton_trace_collector.store.facts import payloads
from triton_trace_collector.store.records import Batch, Fact
from triton_trace_collector.store.row_formats import decode_compile, encode_compile
from triton_trace_proto import ids

JOB, BATCH = 100_000, 20_000
CONSTEXPRS = {"BLOCK_M": 128, "BLOCK_N": 64, "BLOCK_K": 32, "EVEN": True}
OPTIONS = {
    "num_warps": 4,
    "num_ctas": 1,
    "num_stages": 3,
    "enable_fp_fusion": True,
    "default_dot_input_precision": "tf32",
}
CASES = {
    "a label of one compile": {"labels": ("request=r77",)},
    "a label of all, newest 100": {"labels": ("model=llama",), "limit": 100},
    "both": {"labels": ("model=llama", "request=r77")},
    "a label of all and the oldest job, newest 100": {"labels": ("model=llama",), "job": "job-0", "limit": 100},
    "a label that none has": {"labels": ("request=none",), "limit": 100},
}


def facts_of(number):
    id, labels = ids.digest(str(number).encode())[:32], {"model": "llama", "request": f"r{number}"}
    head = payloads.Head(
        kernel=f"kernel_{number % 200}",
        status="ok",
        cache="hit",
        target="cuda:90",
        job=f"job-{number // JOB}",
        rank=number % 250,
        host="host",
        process=id[:16],
        triton_version="3.9.0",
        build="build",
        start_us=10**15 + number,
        duration_ms=2.0,
        frontend="jit",
        shared_bytes=0,
        **dict.fromkeys(("hash", "code", "instructions"), id * 2),
        **dict.fromkeys(("stage", "recipe", "autotune", "heard_us")),
        **dict.fromkeys(("passes_off", "counted"), True),
        **dict.fromkeys(("interpreted", "interrupted"), False),
        labels=labels,
        constexprs=CONSTEXPRS,
        options=OPTIONS,
    )
    yield Fact("compile", id, "", 1, id, payloads.encode(head))
    for name, value in labels.items():
        yield Fact("label", f"{name}={value}", payloads.label_slot(head.start_us, id), 0, id, b"")


def cpu_ms(function, repeats=7):
    return 1000 * statistics.median(timeit.repeat(function, timer=time.process_time, number=1, repeat=repeats))


def labelled():
    with triton_trace.label(request="r1", model="llama"):
        pass


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiles", type=int, default=1_000_000)
    parser.add_argument("--clickhouse", action="store_true")
    arguments = parser.parse_args()
    print(f"a block with tracing off: {cpu_ms(lambda: [labelled() for _ in range(10_000)]) / 10:.1f} µs")
    with tempfile.TemporaryDirectory() as folder:
        if arguments.clickhouse:
            from triton_trace_collector.store import clickhouse

            index = clickhouse.open_index(f"chdb://{folder}?database=labels")
        else:
            index = sqlite.open_index(folder)
        with contextlib.closing(index):
            for start in range(0, arguments.compiles, BATCH):
                index.write(Batch(1, facts=[fact for each in range(start, start + BATCH) for fact in facts_of(each)]))
            for name, filters in CASES.items():
                where = CompileFilter(**filters)
                found, ms = (
                    len(list(index.compiles.scan(where))),
                    cpu_ms(lambda where=where: list(index.compiles.scan(where))),
                )
                print(f"{name}: {found} rows in {ms:.1f} CPU-ms")
            rows = list(index.compiles.scan(CompileFilter(job="job-0")))
    bare = [msgspec.structs.replace(row, labels={}, constexprs={}, options={}) for row in rows]
    for name, listed in (("with the three objects", rows), ("with them empty", bare)):
        stored = list(map(encode_compile, listed))
        ms = cpu_ms(lambda stored=stored: msgspec.json.encode(list(map(decode_compile, stored))), 3)
        print(f"{len(rows):,} rows to JSON, {name}: {ms:.0f} CPU-ms, {len(msgspec.json.encode(listed)) / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
