"""Trains GPT-2 for 10 steps, the last 5 of them under torch.profiler."""

import sys

from shared import profiled, report

from tests.support import gpt2

step = gpt2.training_step(sys.argv[1])
losses = [step() for _ in range(5)]
with profiled() as times:
    losses += [step() for _ in range(5)]
counts = {name: len(each) * 2 for name, each in times.items() if name.startswith("triton_")}
report(losses=[loss.item() for loss in losses], counts=counts)
