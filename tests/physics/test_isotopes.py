import pickle

import numpy as np
import pytest

from spectfarm.errors import InputError
from spectfarm.physics import ISOTOPES, Isotope, attenuation, photopeak_kev


def test_attenuation_adds_the_tabulated_coefficients_of_water_and_bone():
    mu = attenuation([1, 0, 0.5], [0, 1.85, 0.925], 140.5)
    assert mu.dtype == np.float32
    assert mu == pytest.approx([0.1537, 0.2847, (0.1537 + 0.2847) / 2], rel=1e-3)


def test_photopeak_weights_only_the_lines_inside_the_window():
    assert photopeak_kev({60: 1, 70: 1, 74: 3, 90: 9}, (63, 77)) == pytest.approx(73)
    assert photopeak_kev(ISOTOPES["tl201"].lines_kev, ISOTOPES["tl201"].window_kev) == pytest.approx(70.1, abs=0.05)


def test_photopeak_of_an_empty_window_names_the_lines():
    with pytest.raises(InputError, match=r"holds no line.*140\.51"):
        photopeak_kev(ISOTOPES["tc99m"].lines_kev, (63, 77))


def test_equal_isotopes_hash_alike_and_survive_pickling():
    isotope = Isotope({171: 0.9, 245: 0.94}, [154, 188])
    assert {isotope} == {pickle.loads(pickle.dumps(isotope)), Isotope({245.0: 0.94, 171.0: 0.9}, (154, 188))}


@pytest.mark.parametrize("lines", [{}, {140: 0}, {140: -1, 70: 1}, {140: float("nan")}, {364: 0.8}, [140], {"a": 1}])
def test_impossible_lines_are_refused(lines):
    with pytest.raises(InputError, match="lines_kev"):
        Isotope(lines, (126, 154))
