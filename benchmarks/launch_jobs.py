"""Real jobs for the launch benchmarks. Their kernels take 1 to 50 µs, so the host sets the pace.

Each function returns a step, which returns a tensor without waiting for the GPU. All but GPT-2 need transformers.
"""

import itertools

import torch

VOCABULARY = 8192


def _small_llama(attention="sdpa"):
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 512, "intermediate_size": 1408, "vocab_size": VOCABULARY, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 8, "num_key_value_heads": 4}
    config = transformers.LlamaConfig(**sizes, **heads, attn_implementation=attention)
    return transformers.LlamaForCausalLM(config).to("cuda", torch.bfloat16)


def _training(model, lengths):
    lengths = itertools.cycle(lengths)

    def step():
        tokens = torch.randint(VOCABULARY, (4, next(lengths)), device="cuda")
        loss = model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        return loss.detach()

    return step


def liger():
    """Eager training with Liger's kernels, on batches of changing length."""
    from liger_kernel.transformers import apply_liger_kernel_to_llama

    apply_liger_kernel_to_llama()
    return _training(_small_llama(), [256, 263, 270])


def flex():
    """Compiled training with flex attention."""
    return _training(torch.compile(_small_llama("flex_attention")), [256])


def generate():
    """Decoding, which transformers compiles into CUDA graphs."""
    model = _small_llama().eval()
    options = {"min_new_tokens": 8, "max_new_tokens": 8, "do_sample": False, "cache_implementation": "static"}
    return lambda: model.generate(torch.randint(VOCABULARY, (1, 16), device="cuda"), **options).sum()


def gpt2():
    from tests.support.gpt2 import training_step

    return training_step()


JOBS = {job.__name__: job for job in (liger, flex, generate, gpt2)}
