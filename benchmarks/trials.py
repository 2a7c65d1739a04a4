"""How much CPU time trials add to the replay of a real job.

    python benchmarks/trials.py [JOB ...]    # liger, inductor or fla; the default is liger

Each job runs unmodified library code under the no-GPU driver, with empty caches. The times are those of the replay
processes and their children, as the store has them.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from triton_trace_collector.client.traces import open_traces

ROOT = Path(__file__).resolve().parents[1]


def summarize(name, trace_folder):
    with open_traces(trace_folder) as traces:
        recipes = {row.recipe for row in traces.compiles() if row.recipe}
        reader = traces.transport.collector.reader
        replays, by_recipe = reader.replays(recipes), reader.trials(recipes)
    trials = [trial for each in by_recipe.values() for trial in each]
    replay_seconds, trial_seconds = (sum(each.cpu_ms for each in found) / 1000 for found in (replays.values(), trials))
    print(
        f"{name}: {len(replays)} recipes in {replay_seconds:.1f} s; {len(by_recipe)} of them have trials,"
        f" {dict(Counter(trial.outcome for trial in trials))} in {trial_seconds:.1f} s:"
        f" {trial_seconds / replay_seconds:.1%} more"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=["liger"])
    parser.add_argument("--target", default="cuda:90")
    arguments = parser.parse_args()
    for name in arguments.jobs:
        with tempfile.TemporaryDirectory() as scratch:
            folders = {"TRITON_TRACE_DIR": "trace", "TRITON_CACHE_DIR": "cache", "TORCHINDUCTOR_CACHE_DIR": "inductor"}
            environment = os.environ | {variable: f"{scratch}/{part}" for variable, part in folders.items()}
            job = [sys.executable, str(ROOT / "benchmarks/advice/library_job.py"), name]
            command = [sys.executable, "-m", "triton_trace_collector", "run", "--target", arguments.target, "--", *job]
            subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
            summarize(name, environment["TRITON_TRACE_DIR"])


if __name__ == "__main__":
    main()
