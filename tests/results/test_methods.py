import shutil

import spectfarm
from spectfarm.results.methods import methods


def test_a_sweep_with_and_without_a_filter_names_both(tiny, binary, client, tmp_path):
    store = shutil.copytree(binary.store.name, tmp_path / "study.zarr")
    results = spectfarm.run(tiny | {"display.filter": ["none", "2d"]}, store, client)
    assert "were left unfiltered or smoothed by a two-dimensional Butterworth filter of order 5" in methods(results)
    assert "were smoothed by a two-dimensional Butterworth" in methods(binary)
