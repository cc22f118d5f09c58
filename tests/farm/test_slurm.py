"""A real Slurm, on this machine and in a network of its own."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import servers
from servers import SPECTFARM, contents, record_names, records, wait_for

import spectfarm
from spectfarm.store.store import Store

CLUSTER = """
system = "slurm"
max_jobs = 1
cores = 2
memory = "8 GB"
walltime = "00:20:00"
interface = "lo"
"""


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    if os.geteuid() or not shutil.which("slurmctld"):
        pytest.skip("this needs root, and Slurm; .ci/cluster installs it")
    with servers.slurm(tmp_path_factory.mktemp("slurm") / "state") as inside:
        yield inside


@pytest.fixture
def there(slurm, tmp_path):
    """Run a command where Slurm is, in the test's folder."""
    path = f"PATH={Path(sys.executable).parent}:{os.environ['PATH']}"
    return lambda *words: subprocess.run(
        [*slurm, path, *words], cwd=tmp_path, capture_output=True, text=True, timeout=600
    )


def jobs(there, name):
    return there("squeue", "--noheader", "--format=%i", f"--name={name}").stdout.split()


def test_a_study_survives_a_cancelled_job_and_a_requeued_coordinator(there, client, tmp_path):
    (tmp_path / "cluster.toml").write_text(CLUSTER)
    (tmp_path / "study.toml").write_text(servers.STUDY)
    store, script = tmp_path / "study.zarr", Path(__file__).parents[2] / "deploy/slurm/coordinator.sbatch"
    folder = Store(store).folder
    coordinator = there("sbatch", "--parsable", script, "study.toml", "--cluster", "cluster.toml").stdout.strip()

    wait_for(lambda: record_names(folder), "the first task")
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("spectfarm-jobs/.*")] == [0o700]
    (first,) = jobs(there, "spectfarm-worker")
    there("scancel", first)
    wait_for(lambda: first not in jobs(there, "spectfarm-worker"), "the job to end")
    before = len(record_names(folder))
    wait_for(lambda: len(record_names(folder)) > before, "a new job to take over")

    there("scancel", "--batch", "--signal=USR1", coordinator)  # As Slurm does before the time limit.
    wait_for(lambda: "Restarts=1" in there("scontrol", "show", "job", coordinator).stdout, "the requeue")
    assert spectfarm.open(store).status()["state"] == "stopped"
    kept = records(store)
    # Started again within its credential's lifetime, a job can be failed with its first run's exit status.
    time.sleep(8)
    wait_for(
        lambda: (
            there("scontrol", "update", f"JobId={coordinator}", "StartTime=now")
            and "JobState=COMPLETED" in there("scontrol", "show", "job", coordinator).stdout
        ),
        "the run to finish",
        600,
    )

    assert len(kept) < len(records(store))
    assert kept.items() <= records(store).items()
    assert len({json.loads(record)["run"] for record in records(store).values()}) == 2
    wait_for(lambda: not jobs(there, "spectfarm-worker"), "the workers' jobs to be cancelled", 60)
    assert "Traceback" not in (tmp_path / f"spectfarm-{coordinator}.log").read_text()
    assert not list(tmp_path.glob("spectfarm-jobs/.*")), "a key was left behind"
    assert contents(store) == contents(
        spectfarm.run(tmp_path / "study.toml", tmp_path / "calm.zarr", client).store.name
    )


def test_a_job_that_the_queue_refuses_is_bad_input(there, tiny_file, tmp_path):
    (tmp_path / "cluster.toml").write_text(f'{CLUSTER}queue = "nowhere"')
    ran = there(*SPECTFARM, "run", tiny_file, "--cluster", "cluster.toml")
    assert (ran.returncode, "invalid partition" in ran.stderr.lower(), "Traceback" in ran.stderr) == (2, True, False), (
        ran.stderr
    )
    assert not (tmp_path / "tiny.zarr").exists()


def test_jobs_that_die_before_they_connect_end_the_run(there, tiny_file, tmp_path):
    (tmp_path / "cluster.toml").write_text(f'{CLUSTER}python = "/no/such/python"')
    hurried = "from spectfarm import cli; from spectfarm.farm import jobs; jobs._LISTING_S = 0; cli.main()"
    ran = there(sys.executable, "-c", hurried, "run", tiny_file, "--cluster", "cluster.toml")
    assert (ran.returncode, "keep ending before they connect" in ran.stderr) == (1, True), ran.stderr
    assert "/no/such/python" in next(tmp_path.glob("spectfarm-jobs/*.err")).read_text()
