"""Says what the user must set, and what else to know, for the next start to be warm."""

from triton_trace_collector.actions.trust import TrustedRecord
from triton_trace_collector.base.units import counted, listed
from triton_trace_collector.model.warm import WarmPlan, WarmResult
from triton_trace_proto.names import common, launches
from triton_trace_proto.names import compiles as names

_TUNING_CACHE = "TRITON_CACHE_AUTOTUNING"
_NAMED_KERNELS = 5


def add_notes(result: WarmResult, plan: WarmPlan, records: dict[str, TrustedRecord], *, has_triton: bool) -> None:
    if result.is_empty:
        return
    result.variables["TRITON_CACHE_DIR"] = result.used_at
    compiles = [records[entry.id].attributes for entry in plan.entries]
    tunings = [records[choice.id].attributes for choice in plan.choices]
    notes = result.notes
    is_off = [each for each in tunings if not each.flag(launches.CACHE_RESULTS)]
    if kernels := _named([each.text(common.KERNEL_NAME) for each in is_off if launches.UNCACHEABLE not in each]):
        if raising := _named(
            [each.text(common.KERNEL_NAME) for each in is_off if each.get(launches.UNCACHEABLE) == "not_json"]
        ):
            notes.append(
                f"Give {kernels} cache_results=True, or call triton_trace.preload. Do not set {_TUNING_CACHE}, with "
                f"which Triton can raise for {raising}."
            )
        else:
            result.variables[_TUNING_CACHE] = "1"
            notes.append(
                f"Triton reads the choices of {kernels} only with {_TUNING_CACHE}=1 or cache_results=True. "
                "triton_trace.preload needs neither."
            )
    elif any(names.ENV_PREFIX + _TUNING_CACHE in each for each in compiles) and tunings:
        result.variables[_TUNING_CACHE] = "1"  # it may be why the job's autotuners had the cache on
    if plan.disagreements:
        notes.append(f"The job's processes differed on {counted(plan.disagreements, 'choice')}. All get one config.")
    if unmeasured := sum(launches.NO_GPU in each for each in tunings):
        notes.append(
            f"No GPU measured {counted(unmeasured, 'choice')}. Only a run without a GPU uses those: a GPU will tune."
        )
    if not plan.host_modules:
        notes.append("The job recorded none of Triton's C modules, so a first start on a GPU needs a C compiler.")
    if any(each.get(names.FRONTEND) == "inductor" for each in compiles):
        notes.append(
            "torch.compile will find its Triton kernels. To skip Dynamo's and Inductor's work, and Inductor's "
            "autotuning, keep TORCHINDUCTOR_CACHE_DIR too."
        )
    if plan.unproven:
        notes.append(
            f"Stale code cannot be ruled out for {counted(plan.unproven, 'compile')} that the job read from a cache: "
            "they use values outside Triton's key. To be sure, trace the job with an empty cache."
        )
    if not has_triton:
        notes.append("This Python has no Triton, so its build was not checked. Name the job's Python with --python.")


def _named(kernels: list[str | None]) -> str:
    return listed(sorted(set(filter(None, kernels))), _NAMED_KERNELS)
