"""Short versions of the benchmarks that break real processes, disks and networks."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="namespaces and mounts need root")


def benchmark(name, *arguments):
    script = Path(__file__).parents[2] / "benchmarks" / name
    ran = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


@pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS's `weed` is not on PATH")
def test_studies_on_disk_and_on_s3_survive_every_kind_of_fault():
    report = benchmark("faults.py", "--faults=9", "--per-study=8")
    assert all(words in report for words in ("(disk, local): identical", "(S3, scheduler): identical"))


def test_a_study_over_tls_survives_a_worker_that_is_cut_off():
    assert benchmark("namespaces.py").startswith("identical")
