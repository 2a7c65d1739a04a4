"""What the programs share. Each prints one line of JSON: what it computed, and what another tool measured."""

import collections
import contextlib
import json

import torch
import triton
import triton.language as tl


@triton.jit
def spin(out, rounds, SCALE: tl.constexpr):
    """Takes a time in proportion to `rounds`, and adds 1 to each of 128 values."""
    offsets = tl.arange(0, 128)
    x = tl.load(out + offsets)
    y = x
    for _ in range(rounds * SCALE):
        y = tl.sin(y)
    tl.store(out + offsets, x + 1 + tl.where(y > 1e30, 1, 0))


def zeros():
    return torch.zeros(128, device="cuda")


@contextlib.contextmanager
def profiled():
    """Fills a dict with the microseconds of each launch, by kernel name, as torch.profiler has them."""
    times = collections.defaultdict(list)
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        yield times
        torch.cuda.synchronize()
    for event in sorted(profile.events(), key=lambda event: event.time_range.start):
        if event.device_type == torch.autograd.DeviceType.CUDA:
            times[event.name].append(event.device_time)


def report(**found):
    torch.cuda.synchronize()
    print(json.dumps(found))
