import os
import subprocess
import sys

CALLER = "from spectfarm.simd import kernel\nfrom callee import inner\n\n@kernel\ndef outer():\n    return inner()\n"
CALLEE = "from spectfarm.simd import inline\n\n@inline\ndef inner():\n    return {}\n"


def answer(folder, cache):
    environment = os.environ | {"XDG_CACHE_HOME": str(cache), "NUMBA_CACHE_DIR": "", "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", "import caller; print(caller.outer())"]
    return int(subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True).stdout)


def test_editing_a_callee_in_another_file_recompiles(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    for value in (1, 2):
        (tmp_path / "callee.py").write_text(CALLEE.format(value))
        assert answer(tmp_path, tmp_path / "cache") == value
    assert list((tmp_path / "cache").rglob("*.nbc"))


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(3))
    (tmp_path / "__pycache__").touch()
    assert answer(tmp_path, tmp_path / "caller.py") == 3
