"""Each archive holds a store as a release wrote it, with what that release read from it. Never write one again."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spectfarm
from spectfarm.formats.files import read_projections


@pytest.mark.parametrize("archive", sorted(Path(__file__).parents[1].glob("store/format-*.zip")), ids=lambda p: p.stem)
def test_a_released_store_opens_whole(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    results, arrays = spectfarm.open(tmp_path / "study.zarr"), np.load(tmp_path / "arrays.npz")
    table = pd.read_csv(tmp_path / "table.csv", float_precision="round_trip")
    pd.testing.assert_frame_equal(results.table()[list(table)], table, check_exact=True, check_dtype=False)
    np.testing.assert_array_equal(results.features(), arrays["features"])
    np.testing.assert_array_equal(results.images()[:, :, ::16], arrays["images"])
    np.testing.assert_array_equal(results.cases(1)["rating"], arrays["ratings"])
    assert results.status()["state"] == "complete"


def test_a_store_of_the_first_release_is_reused_and_exported(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "store/format-1.zip", tmp_path)
    store = tmp_path / "study.zarr"
    spectfarm.export(store, "projections", tmp_path / "counts", 1, cases=1, anatomies=1)
    assert read_projections(next((tmp_path / "counts").glob("*.hs"))).counts.sum() > 0
    assert not any(stage["computed"] for stage in spectfarm.resume(store).status()["stages"].values())
