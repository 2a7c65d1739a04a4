"""asm(), in this process where it must leave no trace, and beside real launches in another."""

import sys
import threading

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from torch._subclasses import FakeTensorMode
from triton.tools.tensor_descriptor import TensorDescriptor

import triton_trace
from tests.support import examples, kernels
from triton_trace.nogpu.asm.overrides import for_this_thread

pytestmark = pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")


def ttir(kernel, *args, **meta):
    return triton_trace.asm(kernel, *args, stage="ttir", **meta)


def add_ttir(x, n=64, **meta):
    return ttir(kernels.add, x, x, x, n, BLOCK=64, **meta)


@pytest.mark.versions
def test_every_stage_equals_that_of_a_launch_and_nothing_is_left_behind(job):
    job.run(
        """
        import os, triton, triton_trace
        from tests.support import kernels
        from tests.support.kernels.gluon import double
        from triton_trace import nogpu

        x, odd = kernels.Tensor(), kernels.Tensor(offset=4)
        events = []
        triton_trace.on_compile(events.append)
        before = dict(vars(triton.runtime.driver)), type(triton.runtime.driver)
        texts = {}
        cases = {
            "cuda:90": [(kernels.add, (x, odd, x, 1), dict(BLOCK=64, num_warps=2), ["source", "ptx", "sass"]),
                        (double, (x, x), dict(BLOCK=128, WARP=32), ["ttgir"])],
            "hip:gfx942": [(kernels.add, (x, x, x, 2**31), dict(BLOCK=64), ["ttir", "ttgir", "llir", "hsaco"])],
        }
        for target, launches in cases.items():
            for kernel, args, meta, stages in launches:
                for stage in stages:
                    texts[target, kernel, stage] = triton_trace.asm(kernel, *args, stage=stage, target=target, **meta)
                assert not kernel.device_caches
        assert before == (vars(triton.runtime.driver), type(triton.runtime.driver))
        assert not events and not os.path.exists(os.environ["TRITON_CACHE_DIR"])

        for target, launches in cases.items():
            driver = nogpu.install(target)
            for kernel, args, meta, stages in launches:
                compiled = kernel[(1,)](*args, **meta)
                assert events[-1].cache == "miss"
                for stage in stages:
                    assert texts[target, kernel, stage] == compiled.asm[stage], (target, kernel, stage)
        assert ".target sm_80" in triton_trace.asm(kernels.add, x, x, x, 8, BLOCK=64, target="cuda:80")
        assert triton.runtime.driver.active is driver and kernels.add[(1,)](*args, **meta) is compiled
        """,
        traced=False,
    )


def test_stand_ins_specialize_like_the_tensors_that_they_stand_for():
    real = torch.empty(65, dtype=torch.float16)
    with FakeTensorMode():
        fake = torch.empty(65, dtype=torch.float16)
    aligned, misaligned = add_ttir(real), add_ttir(real[1:])
    assert aligned != misaligned
    dtypes = (torch.float16, tl.float16, tl.pointer_type(tl.float16), np.float16, np.dtype("float16"))
    assert {add_ttir(each) for each in (real.to("meta"), fake, *dtypes)} == {aligned}
    assert add_ttir(real.to("meta")[1:]) == misaligned
    assert ttir(kernels.add, x_ptr=torch.half, y_ptr=tl.float16, out_ptr=real, n=64, BLOCK=64) == aligned


def test_targets_that_the_driver_lacks_and_tritons_own_target_objects():
    from triton.backends.compiler import GPUTarget

    arguments = (kernels.add, *[tl.float32] * 3, 64)
    assert "gfx1250" in triton_trace.asm(*arguments, BLOCK=64, stage="amdgcn", target="gfx1250")
    assert ".target sm_89" in triton_trace.asm(*arguments, BLOCK=64, target=GPUTarget("cuda", 89, 32))


def test_a_large_meta_tensor_loses_amds_32_bit_offsets():
    small, large = (torch.empty(size, device="meta") for size in (64, 2**30))
    assert "tt.pointer_range" in add_ttir(small, target="hip:gfx942")
    assert "tt.pointer_range" not in add_ttir(large, target="hip:gfx942")


@triton.jit
def convert(pointers, target, DTYPE: tl.constexpr):
    tl.store(pointers[1], tl.load(pointers[0]).to(DTYPE).to(tl.float32) + target)


def test_a_dtype_is_a_pointer_in_a_tuple_but_itself_as_a_constexpr():
    text = ttir(convert, (torch.float32, torch.float32), 0.5, tl.bfloat16)
    assert "f32 to bf16" in text


def tuned_add(**keywords):
    configs = [triton.Config({"BLOCK": 32 * warps}, num_warps=warps) for warps in (1, 2, 4)]
    return triton.autotune(configs, key=["n"], **keywords)(kernels.add)


def test_the_config_is_the_selected_one_then_the_winner_then_the_first():
    def chosen(kernel, n=64, **meta):
        text = triton_trace.asm(kernel, *[torch.float32] * 3, n, stage="ttgir", **meta)
        warps = next(count for count in (1, 2, 4, 8) if f'"ttg.num-warps" = {count} ' in text)
        return next(block for block in (32, 64, 128, 256) if f"tensor<{block}x" in text), warps

    kernel = tuned_add()
    assert chosen(kernel) == (32, 1)
    assert chosen(kernel, BLOCK=64) == (64, 2)
    assert chosen(kernel, BLOCK=256, num_warps=8) == (256, 8)
    assert not kernel.cache and not hasattr(kernel, "best_config")
    kernel.cache[(64, *["torch.float32"] * 3)] = kernel.configs[2]
    assert (chosen(kernel), chosen(kernel, n=128)) == ((128, 4), (32, 1))
    pruned = tuned_add(prune_configs_by={"early_config_prune": lambda configs, arguments, **_: configs[1:]})
    assert chosen(pruned) == (64, 2)


def test_heuristics_see_the_arguments():
    kernel = triton.heuristics({"BLOCK": lambda arguments: arguments["x_ptr"].numel()})(kernels.add)
    x = torch.empty(256, device="meta")
    assert "tensor<256xf32>" in ttir(kernel, x, x, x, 256)


@triton.jit
def copy_block(source, out_ptr, BLOCK: tl.constexpr):
    tl.store(out_ptr + tl.arange(0, BLOCK), source.load([0]))


def test_a_heuristic_that_needs_more_than_a_dtype_says_so():
    kernel = triton.heuristics({"BLOCK": lambda given: given["x_ptr"].shape[0]})(kernels.add)
    with pytest.raises(AttributeError, match="a dtype in a tensor's place has no 'shape'"):
        ttir(kernel, tl.float32)


def test_a_configs_hook_shapes_descriptors_but_changes_nothing_of_the_callers():
    def hook(arguments):
        arguments["source"].block_shape = [arguments["BLOCK"]]
        arguments["out_ptr"].zero_()

    out = torch.ones(64)
    source = TensorDescriptor.from_tensor(torch.ones(64), [16])
    kernel = triton.autotune([triton.Config({"BLOCK": 64}, pre_hook=hook)], key=[])(copy_block)
    assert "tt.descriptor_load" in ttir(kernel, source, out)
    assert source.block_shape == [16] and out.all()


@triton.jit
def bad_assembly(x_ptr):
    tl.store(x_ptr, tl.inline_asm_elementwise("nonsense $0;", "=r", [], tl.int32, is_pure=True, pack=1))


def test_stages_before_a_failure_can_be_had_and_the_failure_is_tritons_own():
    assert "nonsense" in triton_trace.asm(bad_assembly, tl.int32)
    with pytest.raises(triton.runtime.errors.PTXASError):
        triton_trace.asm(bad_assembly, tl.int32, stage="cubin")
    with pytest.raises(triton.CompilationError):
        ttir(kernels.add, *[tl.float32] * 3, 64, BLOCK=100)


def test_tritons_variables_neither_hide_a_stage_nor_fill_a_folder(monkeypatch, tmp_path):
    expected = add_ttir(tl.float32)
    for name, value in {"STORE_BINARY_ONLY": "1", "KERNEL_DUMP": "1", "DUMP_DIR": str(tmp_path)}.items():
        monkeypatch.setenv(f"TRITON_{name}", value)
    assert add_ttir(tl.float32) == expected
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("kernel", "keywords", "message"),
    [
        (kernels.add, {"stage": "asm"}, "unknown stage 'asm': add on cuda:90 has source, ttir, .*, ptx, cubin, sass$"),
        (kernels.add, {"target": "cuda:91"}, "unknown target 'cuda:91'; use one of cuda:70"),
        (kernels.add[(1,)], {}, r"takes a @triton.jit or @gluon.jit kernel, with no \[grid\], not function"),
    ],
)
def test_bad_input_is_named(kernel, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        triton_trace.asm(kernel, *[tl.float32] * 3, 64, BLOCK=64, **keywords)


def test_other_threads_keep_the_real_value():
    class Owner:
        value = "real"

    owner, seen = Owner(), []
    with for_this_thread(owner, value="ours"):
        thread = threading.Thread(target=lambda: seen.append(owner.value))
        thread.start()
        thread.join()
        seen.append(owner.value)
    assert [*seen, owner.value] == ["real", "ours", "real"] and type(owner) is Owner


def test_it_compiles_at_once_inside_async_compile_mode():
    class NoExecutor:
        def submit(self, function):
            raise AssertionError("asm() must not compile on another thread")

    with sys.modules["triton.runtime._async_compile"].AsyncCompileMode(NoExecutor()):
        assert "tt.func public @add" in add_ttir(tl.float32)


def test_the_docs_example(job):
    examples.assert_shows(job.run(examples.script("asm.md"), traced=False).stdout, "asm.md")
