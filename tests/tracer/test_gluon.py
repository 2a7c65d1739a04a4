import pytest

pytestmark = pytest.mark.versions


@pytest.mark.replay
def test_gluon_kernels_are_traced_like_any_other(job):
    script = job.script(
        """
        import triton
        from tests.support import kernels
        from tests.support.kernels.gluon import double
        from triton_trace import nogpu

        x = kernels.Tensor()
        nogpu.install("cuda:90")
        for _ in range(2):
            double.device_caches.clear()
            kernel = double[(1,)](x, x, BLOCK=128, WARP=32)
            double[(1,)](x, x, BLOCK=128, WARP=32)
        open("double.ttgir", "w").write(kernel.asm["ttgir"])
        try:
            double[(1,)](x, x, BLOCK=100, WARP=32)
        except triton.CompilationError:
            pass
        nogpu.install("hip:gfx942")
        double[(1,)](x, x, BLOCK=256, WARP=64)
        """
    )
    job.run(script)
    job.flush()
    miss, hit, failed, amd = details = job.details()
    assert {(each.kernel, each.frontend) for each in details} == {("double", "gluon")}
    assert [(each.cache, each.target, each.launches) for each in (miss, hit, amd)] == [
        ("miss", "cuda:90", 2),
        ("hit", "cuda:90", 2),
        ("miss", "hip:gfx942", 1),
    ]
    for detail in (miss, hit, amd):
        assert detail.passes_state == "verified", detail.passes_note
        assert "ttir" not in [stage.name for stage in detail.stages]
        assert "gluon-inline" in [each.name for each in detail.passes]
    assert (failed.status, failed.error.stage) == ("failed", "source")
    assert failed.error.file.endswith("gluon.py") and "power of 2" in failed.error.message
    with job.traces() as traces:
        assert traces.ir(hit.id, stage="ttgir") == (job.home / "double.ttgir").read_bytes()
