"""Two ranks that take turns on one GPU. Each writes what it launched and what torch.profiler measured."""

import json
import statistics
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
import triton
import triton.language as tl
from shared import profiled, spin, zeros

import triton_trace


@triton.jit
def follow(out, rounds):
    """Takes a time in proportion to the number that `rounds` points to, so its arguments do not show a change."""
    offsets = tl.arange(0, 128)
    y = tl.load(out + offsets)
    for _ in range(tl.load(rounds)):
        y = tl.sin(y)
    tl.store(out + offsets, y)


def in_turns(work):
    for turn in range(2):
        if turn == rank:
            work()
            torch.cuda.synchronize()
        dist.barrier()


def follow_for(seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        for _ in range(20):
            follow[(1,)](out, rounds)
        torch.cuda.synchronize()
        counts["follow"] += 20


def traced_work():
    for _ in range(3000):  # brings the clocks up
        torch.cuda._sleep(100_000)
    for _ in range(counts["steady"]):
        spin[(1,)](out, 10, STEADY)
    for step in range(counts["two sizes"]):
        spin[(1,)](out, 10 if step % 2 else 40, TWO_SIZES)
    follow_for(2)
    if rank == 1:
        rounds.fill_(3000)
        follow_for(8)


def median_us(name, launch):
    with profiled() as times:
        torch.cuda._sleep(50_000_000)
        for _ in range(50):
            launch()
    return statistics.median(times[name])


def profile():
    medians["steady"] = median_us("spin", lambda: spin[(1,)](out, 10, STEADY))
    medians["two sizes"] = [median_us("spin", lambda n=n: spin[(1,)](out, n, TWO_SIZES)) for n in (10, 40)]
    for name, number in {"usual": 1000, "slow": 3000}.items():
        rounds.fill_(number)
        medians[name] = median_us("follow", lambda: follow[(1,)](out, rounds))


dist.init_process_group("gloo")
rank = dist.get_rank()
STEADY, TWO_SIZES = 100 * (rank + 1), 30
counts, medians = {"steady": 2000 + 500 * rank, "two sizes": 3000 + 100 * rank, "follow": 0}, {}
out, rounds = zeros(), torch.full((1,), 1000, dtype=torch.int32, device="cuda")
in_turns(traced_work)
triton_trace.disable()
in_turns(profile)
Path(sys.argv[1], f"rank{rank}.json").write_text(json.dumps({"counts": counts, "medians": medians}))
dist.destroy_process_group()
