"""A job that runs unmodified operations of Liger, fla-core or Inductor, forward and backward, with no GPU.

    triton-trace run --target cuda:90 -- python benchmarks/advice/library_job.py liger|fla|inductor

Each autotuner compiles only its middle config. Sizes are both round and odd, as they are in real models.
"""

import importlib
import inspect
import sys

import torch
from torch import nn
from torch.nn import functional
from triton.runtime.autotuner import Autotuner


def tensor(*shape, dtype=torch.bfloat16):
    return torch.full(shape, 0.5, dtype=dtype, device="cuda", requires_grad=True)


def labels(*shape):
    return torch.zeros(shape, dtype=torch.long, device="cuda")


def backward(result):
    first = result[0] if isinstance(result, tuple) else result
    first.backward(torch.ones_like(first))


def liger():
    def operation(module, name, *arguments):
        function = getattr(importlib.import_module(f"liger_kernel.ops.{module}"), f"Liger{name}Function")
        return name, lambda: backward(function.apply(*arguments))

    rows, width, vocabulary = 32, 2048, 50257
    hidden, weight, heads = (lambda: tensor(rows, width)), (lambda: tensor(width)), (lambda: tensor(1, 8, 64, 64))
    logits, angles = (lambda: tensor(rows, vocabulary)), tensor(1, 64, 64).detach()
    yield operation("attn_res", "AttnRes", tensor(4, 2, 16, width), weight(), weight(), 1e-6)
    yield operation("cross_entropy", "CrossEntropy", logits(), labels(rows), None)
    yield operation("dyt", "DyT", hidden(), tensor(1), weight(), weight())
    yield operation("fused_add_rms_norm", "FusedAddRMSNorm", hidden(), hidden(), weight(), 1e-6)
    yield operation("fused_ce_tvd", "FusedCETVD", logits(), logits().detach(), labels(rows))
    yield operation("fused_neighborhood_attention", "FusedNeighborhoodAttention", heads(), heads(), heads())
    yield operation("geglu", "GELUMul", tensor(rows, 5632), tensor(rows, 5632))
    yield operation("group_norm", "GroupNorm", tensor(2, 32, 196), tensor(32), tensor(32), 32, 8, 1e-6)
    yield operation("jsd", "JSD", logits(), logits().detach())
    yield operation("kl_div", "KLDivLoss", tensor(rows, 32000), tensor(rows, 32000).detach())
    yield operation("layer_norm", "LayerNorm", tensor(rows, 1000), tensor(1000), tensor(1000), 1e-6)
    yield operation("mhc", "MHCPre", tensor(2, 16, 4, 512), tensor(2, 16, 4, dtype=torch.float32))
    yield operation("mlp", "MLP", tensor(1, 128, 256), tensor(512, 256), tensor(512, 256), tensor(256, 512))
    yield operation("modulated_rms_norm", "ModulatedRMSNorm", hidden(), weight(), hidden(), hidden(), 1e-6)
    yield operation("multi_token_attention", "MultiTokenAttention", tensor(1, 2, 100, 100), tensor(2, 2, 1, 1))
    yield operation("poly_norm", "PolyNorm", hidden(), tensor(3), tensor(1))
    yield operation("qwen2vl_mrope", "Qwen2VLMRope", heads(), heads(), *[angles.repeat(3, 1, 1, 1)] * 2, [8, 12, 12])
    yield operation("relu_squared", "ReLUSquared", hidden())
    yield operation("rms_norm", "RMSNorm", hidden(), weight(), 1e-6)
    yield operation("rope", "Rope", heads(), heads(), angles, angles)
    yield operation("softmax", "Softmax", tensor(rows, 1500))
    yield operation("sparsemax", "Sparsemax", hidden(), -1)
    yield operation("swiglu", "SiLUMul", tensor(rows, 11008), tensor(rows, 11008))
    yield operation("swiglu", "FusedGateUpSiLUMul", tensor(rows, 8192))
    yield operation("tvd", "TVDLoss", logits(), logits().detach())


FLA = {  # the arguments of each operation: `v` has a vector for each token and head, `s` a scalar, `h` is one per head
    "attn.parallel_attn": "vvv",
    "based.parallel_based": "bbv",
    "comba.chunk_comba": "vvvvss",
    "comba.fused_recurrent_comba": "vvvvss",
    "delta_rule.chunk_delta_rule": "vvvs",
    "delta_rule.fused_recurrent_delta_rule": "vvvs",
    "gated_delta_rule.chunk_gated_delta_rule": "vvvss",
    "gated_delta_rule.fused_recurrent_gated_delta_rule": "vvvs",
    "gla.chunk_gla": "vvvv",
    "gla.fused_recurrent_gla": "vvvv",
    "gsa.chunk_gsa": "vvvvv",
    "hgrn.chunk_hgrn": "ss",
    "hgrn.fused_recurrent_hgrn": "ss",
    "kda.chunk_kda": "vvvvs",
    "rebased.parallel_rebased": "bbv",
    "rwkv6.chunk_rwkv6": "vvvvh",
    "rwkv6.fused_recurrent_rwkv6": "vvvvh",
    "rwkv7.chunk_rwkv7": "vvvvvv",
    "rwkv7.fused_recurrent_rwkv7": "vvvvvv",
    "simple_gla.chunk_simple_gla": "vvvs",
    "simple_gla.fused_chunk_simple_gla": "vvvs",
    "simple_gla.parallel_simple_gla": "vvvs",
}


def fla():
    shapes = {"v": (1, 256, 4, 64), "b": (1, 256, 4, 16), "s": (1, 256, 4), "h": (4, 64)}

    def run(name, kinds):
        module, function = name.split(".")
        operation = inspect.getattr_static(importlib.import_module(f"fla.ops.{module}"), function)
        backward(operation(*(tensor(*shapes[kind]) for kind in kinds)))

    return [(name, lambda name=name, kinds=kinds: run(name, kinds)) for name, kinds in FLA.items()]


def inductor():
    from torch.nn.attention.flex_attention import flex_attention

    def model(name, function, *arguments, **options):
        function = function.to("cuda", torch.bfloat16) if isinstance(function, nn.Module) else function
        return name, lambda: backward(torch.compile(function, **options)(*arguments))

    convolutions = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3, 2))
    upsampling = nn.Sequential(nn.GroupNorm(4, 16), nn.SiLU(), nn.Upsample(scale_factor=2), nn.AvgPool2d(2))
    yield model("encoder", nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True), tensor(2, 197, 256))
    yield model("convolutions", convolutions, tensor(4, 3, 57, 57))
    yield model("upsampling", upsampling, tensor(2, 16, 32, 32))
    yield model("loss", lambda x, y: functional.cross_entropy(x.float(), y), tensor(64, 50257), labels(64))
    yield model("embedding", nn.Sequential(nn.Embedding(1000, 768), nn.RMSNorm(768)), labels(4, 128))
    yield model("transpose", lambda x, y: (x.t() + y).cumsum(1), tensor(1024, 512), tensor(512, 1024))
    yield model("concatenation", lambda x: torch.cat([-x[:, 500:], x[:, :500]], 1).softmax(1), tensor(256, 1000))
    yield model("dynamic", nn.Sequential(nn.LayerNorm(1000), nn.GELU()), tensor(37, 1000), dynamic=True)
    yield model("flex", flex_attention, *(tensor(1, 2, 256, 64) for _ in range(3)))


def main():
    prune = Autotuner.prune_configs

    def middle_config(tuner, arguments):
        configs = prune(tuner, arguments)
        return [configs[len(configs) // 2]]

    Autotuner.prune_configs = middle_config
    for name, run in {"liger": liger, "fla": fla, "inductor": inductor}[sys.argv[1]]():
        try:
            run()
        except Exception as error:  # No kernel runs, so an operation may trip over its own results.
            print(f"{name} stopped early: {type(error).__name__}: {str(error)[:200]}", flush=True)


if __name__ == "__main__":
    main()
