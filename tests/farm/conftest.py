import shutil
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))


@pytest.fixture
def finished(binary, tmp_path):
    """A copy of the finished store of `tiny`."""
    return str(shutil.copytree(binary.store.name, tmp_path / "finished.zarr"))


@pytest.fixture
def tiny_file(tiny, tmp_path):
    path = tmp_path / "tiny.toml"
    path.write_text("".join(f"{key} = {str(value).lower()}\n" for key, value in tiny.items()))
    return path
