"""The no-GPU driver. It changes the process, so all but the parsing runs in another."""

import ast
import sys

import pytest

from tests.support import examples
from triton_trace import nogpu


@pytest.mark.parametrize(
    ("text", "name", "warp_size", "capability", "shared_bytes"),
    [
        ("cuda:90", "cuda:90", 32, (9, 0), 232448),
        (" SM_90a ", "cuda:90", 32, (9, 0), 232448),
        ("cuda:8.6", "cuda:86", 32, (8, 6), 101376),
        ("sm100", "cuda:100", 32, (10, 0), 232448),
        ("gfx90a", "hip:gfx90a", 64, (9, 0), 65536),
        ("hip:gfx950", "hip:gfx950", 64, (9, 5), 163840),
        ("hip:gfx1100", "hip:gfx1100", 32, (11, 0), 65536),
    ],
)
def test_targets(text, name, warp_size, capability, shared_bytes):
    target = nogpu.parse_target(text)
    assert (str(target), target.warp_size, target.capability) == (name, warp_size, capability)
    assert target.shared_bytes == shared_bytes


@pytest.mark.parametrize("text", ["", "cuda", "cuda:", "cuda:9", "hip:90", "cuda:gfx942", "tpu:v5", "a:b:90", "x\ny"])
def test_a_bad_target_gets_one_line(text):
    with pytest.raises(nogpu.TargetError, match=r"^unknown target .*; use one of cuda:70, .*hip:gfx942.*$"):
        nogpu.install(text)


@pytest.mark.versions
def test_the_driver_compiles_and_checks_for_real_and_measures_nothing(job):
    job.run(
        """
        import glob, math, os, subprocess, sys

        class NoTorch:
            def find_spec(self, name, *_):
                if name == "torch":
                    raise ModuleNotFoundError(name)

        sys.meta_path.insert(0, NoTorch())
        import triton
        from tests.support import kernels
        from triton_trace import nogpu

        driver = nogpu.install("cuda:86")
        assert driver.launches_nothing
        kernel = kernels.launch("softmax", BLOCK=4096, num_warps=1, maxnreg=32)
        with open("kernel.cubin", "wb") as file:
            file.write(kernel.asm["cubin"])
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", "kernel.cubin"], text=True)
        assert f"REG:{kernel.n_regs} STACK:{kernel.n_spills * 4} " in usage and kernel.n_spills > 0, usage

        tile = {"BLOCK_M": 64, "BLOCK_N": 64, "BLOCK_K": 64}
        configs = [triton.Config(tile, num_stages=stages) for stages in (8, 2, 1)]
        tuned = triton.autotune(configs, key=["M"], cache_results=True)(kernels.gemm)
        tuned[(1, 1)](*kernels.case("gemm").args)
        too_large, *others = (times[0] for times in tuned.configs_timings.values())
        assert tuned.best_config is configs[1] and too_large == math.inf and all(map(math.isnan, others))
        assert not glob.glob(os.environ["TRITON_CACHE_DIR"] + "/*/*.autotune.json")
        try:
            kernels.launch("gemm", **tile, num_stages=8)
            sys.exit("it fits")
        except triton.OutOfResources as error:
            assert error.limit == 101376
        assert math.isnan(triton.testing.do_bench(lambda: kernels.launch("add")))
        assert driver.launches == {"softmax": 1, "gemm": 3, "add": 1}

        nogpu.install("hip:gfx942")
        kernel = kernels.launch("add")
        assert f".vgpr_count:     {kernel.n_regs}\\n" in kernel.asm["amdgcn"] and kernel.n_spills == 0
        """,
        traced=False,
    )


def test_activation_imports_nothing_heavy_and_a_job_keeps_its_own_driver(job):
    job.run(
        """
        import sys
        assert "triton_trace.nogpu" in sys.modules and not {"triton", "torch", "numpy"} & set(sys.modules)
        import triton
        assert triton.runtime.driver.active.get_current_target().arch == 100

        class Own:
            def get_device_interface(self):
                raise LookupError("asked the job's own driver")

        triton.runtime.driver.set_active(Own())
        try:
            triton.testing.do_bench(print)
        except LookupError:
            sys.exit(0)
        sys.exit("the driver was replaced")
        """,
        traced=False,
        TRITON_TRACE_TARGET="cuda:100",
    )


@pytest.mark.integration
@pytest.mark.long
def test_a_script_that_says_cuda_and_unmodified_liger(job):
    pytest.importorskip("liger_kernel")
    result = job.run(
        """
        import math, pickle, threading, torch, triton
        from liger_kernel.ops.rms_norm import LigerRMSNormFunction

        def padded(x):
            return x + torch.zeros(1)

        assert torch.cuda.is_available() and torch.version.hip and "MI300X" in torch.cuda.get_device_name(0)
        assert torch.cuda.get_device_properties("cuda").multi_processor_count == 304
        x = torch.randn(4, 64, device="cuda", requires_grad=True)
        layer = torch.nn.Linear(64, 64, device=0).to("cuda:0").cuda()
        with torch.cuda.device(x.device), torch.cuda.stream(torch.cuda.Stream()), torch.autocast("cuda"):
            y = layer(x)
        assert y.dtype == torch.float16 and y.is_cuda and y.device.type == "cpu"
        LigerRMSNormFunction.apply(y, torch.ones(64, pin_memory=True).cuda(), 1e-6).sum().backward()
        torch.optim.AdamW(layer.parameters()).step()
        from torch._inductor.runtime import triton_helpers
        driver = triton.runtime.driver.active
        triton.runtime.driver.set_active(own := object())
        triton_helpers.set_driver_to_gpu()
        assert triton.runtime.driver.active is own
        triton.runtime.driver.set_active(driver)
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record(), end.record(), torch.cuda.synchronize()
        assert math.isnan(start.elapsed_time(end))
        torch.save(x, "x.pt")
        assert torch.load("x.pt", map_location="cuda").equal(x) and pickle.loads(pickle.dumps(torch.ones)) is torch.ones
        assert torch.jit.script(padded)(x).shape == x.shape
        made = []
        thread = threading.Thread(target=lambda: made.append(x.new_zeros(1, device=torch.device("cuda", 0))))
        thread.start(), thread.join()
        torch.set_default_device("cuda")
        assert made and torch.eye(2).device.type == "cpu" and not torch.eye(2, device="meta").is_cuda
        print(dict(triton.runtime.driver.active.launches))
        """,
        traced=False,
        TRITON_TRACE_TARGET="hip:gfx942",
    )
    assert ast.literal_eval(result.stdout) == {"_rms_norm_forward_kernel": 1, "_rms_norm_backward_kernel": 1}


@pytest.mark.long
def test_max_autotune_compiles_its_templates_and_prints_no_time(job):
    program = """
    import torch, triton
    torch.compile(lambda a: (a @ a).relu(), mode="max-autotune")(torch.randn(16, 16, device="cuda"))
    assert "triton_mm" in triton.runtime.driver.active.launches, triton.runtime.driver.active.launches
    """
    result = job.run(program, traced=False, TRITON_TRACE_TARGET="cuda:90", TORCHINDUCTOR_COMPILE_THREADS="1")
    assert " ms " not in result.stderr


@pytest.mark.parametrize("threads", [1, pytest.param(2, marks=pytest.mark.long)])
@pytest.mark.integration
def test_the_docs_example_compiles_with_and_without_inductors_workers(job, threads):
    ready = "from torch._inductor.async_compile import AsyncCompile; AsyncCompile.wait_pool_ready()\n"
    script = job.script(ready + examples.script("no-gpu.md"))
    job.cli("run", "--target", "cuda:90", "--", sys.executable, script, TORCHINDUCTOR_COMPILE_THREADS=threads)
    examples.assert_shows(job.cli("ls").stdout, "no-gpu.md")
    compiles = job.compiles()
    assert {(each.status, each.target, each.gpu_median_us) for each in compiles} == {("ok", "cuda:90", None)}


@pytest.mark.integration
@pytest.mark.long
def test_torch_follows_a_second_target_and_takes_more_ways_to_say_cuda(job):
    program = """
    import torch
    from triton_trace import nogpu

    nogpu.activate("cuda:90")
    assert torch.version.hip is None
    with torch.cuda.Stream():
        assert torch.hann_window(4, device="cuda").is_cuda
    assert torch.ones(2, 3, 4, 4).cuda(memory_format=torch.channels_last).stride() == (48, 1, 12, 3)
    """
    job.run(program, traced=False, TRITON_TRACE_TARGET="hip:gfx942")


@pytest.mark.long
def test_inductors_cache_keeps_targets_apart_whatever_tag_the_job_gives(job):
    program = """
    import torch
    from triton_trace import nogpu

    for target in ("cuda:90", "cuda:80"):
        nogpu.activate(target)
        torch.compiler.reset()
        torch.compile(lambda a: a.sin() + 1)(torch.ones(16, device="cuda"))
    """
    job.run(program, TORCH_COMPILE_CACHE_KEY_TAG="mine", TORCHINDUCTOR_COMPILE_THREADS="1")
    assert {each.target for each in job.compiles()} == {"cuda:90", "cuda:80"}
