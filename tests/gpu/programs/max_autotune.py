import torch
from shared import profiled, report

torch._inductor.config.max_autotune_gemm_backends = "TRITON"
x, w = (torch.randn(128, 128, device="cuda", dtype=torch.bfloat16) for _ in range(2))
model = torch.compile(lambda x, w: (x @ w).relu().softmax(-1), mode="max-autotune-no-cudagraphs")
model(x, w)
with profiled() as times:
    model(x, w)
report(counts={name: len(each) * 2 for name, each in times.items() if name.startswith("triton_")})
