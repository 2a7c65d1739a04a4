import helion
import helion.language as hl
import torch
from shared import report


@helion.kernel(configs=[helion.Config(block_sizes=[size]) for size in (16, 1024)])
def add(x, y):
    out = torch.empty_like(x)
    for tile in hl.tile(x.size(0)):
        out[tile] = x[tile] + y[tile]
    return out


if __name__ == "__main__":  # Helion benchmarks in a spawned process
    x = torch.ones(1 << 22, device="cuda")
    report(sums=[add(x, x).sum().item() for _ in range(5)])
