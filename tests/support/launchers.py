"""Runs real launchers and schedulers where loopback is the only network, since they listen on every interface."""

import os
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.support.programs import TOOLS, program

_SLURM_CONF = """
ClusterName=lab
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
PluginDir={plugins}
MailProg=/bin/true
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool-%n
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/%n.pid
SlurmctldLogFile={home}/slurmctld.log
SlurmdLogFile={home}/%n.log
AuthInfo=cred_expire=5
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=7001 CPUs=8
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=7002 CPUs=8
PartitionName=all Nodes=n1,n2 Default=YES State=UP
"""
_START_SLURM = """
slurmctld-wlm
for node in n1 n2; do slurmd-wlm -N $node -d "$(command -v slurmstepd-wlm)"; done
until [ "$(sinfo -h -t idle -o %D)" = 2 ]; do sleep 0.2; done
"""


def tool(name):
    if not (TOOLS / name).is_dir():
        pytest.skip(f"{name} is not installed; `make test-long` installs it")
    return TOOLS / name


def isolated(job, script, *, path=(), **variables):
    """Runs a bash script and returns its output. Whatever it started ends with it."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare = [program("unshare"), *user, "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make namespaces")
    # getaddrinfo(AI_ADDRCONFIG), which Slurm calls, finds nothing while 127.0.0.1 is the only address.
    ip = shlex.quote(program("ip"))
    start = f"{ip} link set lo up; {ip} address add 127.0.0.2/8 dev lo; hostname localhost\n"
    search = os.pathsep.join(map(str, [Path(sys.executable).parent, *path, os.environ["PATH"]]))
    environment = job.environment(**{"TRITON_TRACE_PASSES": "off", "PATH": search, **variables})
    command = [*unshare, "bash", "-euc", start + textwrap.dedent(script)]
    ended = subprocess.run(command, env=environment, cwd=job.home, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def with_slurm(job, script, *, path=(), **variables):
    """As `isolated`, in a Slurm cluster named `lab` that has the nodes n1 and n2."""
    slurm, home = tool("slurm"), job.home / "slurm"
    if os.geteuid():
        pytest.skip("slurmd needs root")
    home.mkdir()
    (plugins,) = slurm.glob("usr/lib/*/slurm-wlm")
    (home / "slurm.conf").write_text(_SLURM_CONF.format(home=home, plugins=plugins))
    return isolated(
        job,
        _START_SLURM + textwrap.dedent(script),
        path=[*path, slurm / "usr/bin", slurm / "usr/sbin"],
        SLURM_CONF=home / "slurm.conf",
        LD_LIBRARY_PATH=f"{plugins}:{plugins.parent}",
        **variables,
    )
