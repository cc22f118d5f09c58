import json
import os
import subprocess
import sys

PROJECT = "from spectfarm.recon import Projector; Projector([[[0, 0]]], 1, [0], 5)"


def test_a_plan_allows_for_compiling_only_what_the_cache_lacks(tmp_path):
    def python(*arguments):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, env=environment)

    def planned(*changes):
        plan = json.loads(python("-m", "spectfarm", "plan", "demo", "--format=json", "--workers=1", *changes))
        return plan["seconds"] - 3600 * plan["core_hours"]

    from_nothing = planned()
    python("-c", PROJECT)
    assert from_nothing > planned() > planned("--set=transport.scatter=false") + 1
