import torch
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.rope import LigerRopeFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction
from shared import profiled, report


def random(*shape):
    return torch.randn(*shape, dtype=torch.bfloat16, device="cuda", requires_grad=True)


def step():
    q, k = LigerRopeFunction.apply(random(2, 32, 16, 128), random(2, 8, 16, 128), *random(2, 1, 16, 128).detach())
    losses = [
        LigerRMSNormFunction.apply(random(4, 16, 4096), random(4096), 1e-6).sum(),
        LigerSiLUMulFunction.apply(random(4, 16, 11008), random(4, 16, 11008)).sum(),
        LigerCrossEntropyFunction.apply(random(16, 32000), torch.randint(32000, (16,), device="cuda"), None)[0] * 2,
        q.sum() + k.sum(),
    ]
    for loss in losses:
        loss.backward()
    return [loss.item() for loss in losses]


torch.manual_seed(0)
with profiled() as times:
    losses = [step() for _ in range(40)]
report(losses=losses, counts={name: len(each) for name, each in times.items()})
