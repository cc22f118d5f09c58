"""The seeded population: each member is drawn on its own, so a larger population keeps the earlier ones."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from spectfarm.errors import InputError
from spectfarm.phantom import Defect, Torso
from spectfarm.study.laws import BySex, Law, draw
from spectfarm.study.stages.product import Keyed
from spectfarm.study.wording import blaming

_ATTEMPTS = 200


class Member(NamedTuple):
    female: bool
    torso: Torso
    defects: tuple[Defect, ...]


@dataclass(frozen=True, eq=False)
class Patients(Keyed):
    """Without a `seed` there is one fixed phantom. With both sexes, even members are male and odd ones female."""

    seed: int | None
    sex: str | None
    torso: tuple[tuple[str, float | Law | BySex], ...]
    sites: tuple[tuple[float, float], ...]  # (angle, position) of each defect
    extent_deg: float | Law
    length_cm: float | Law

    def member(self, index: int) -> Member:
        return _member(self, index)


@lru_cache(20_000)
def _member(patients: Patients, index: int) -> Member:
    """Impossible combinations, such as a large heart in a small chest, are drawn again."""
    for attempt in range(_ATTEMPTS):
        try:
            return _attempt(patients, index, range(attempt, attempt + 1))
        except InputError as error:
            if patients.seed is None:
                raise
            fault = error
    raise InputError(f"none of {_ATTEMPTS} draws of anatomy {index} is possible. In the last, {fault}")


def _attempt(patients: Patients, index: int, place: range) -> Member:
    female = patients.sex == "female" or (patients.sex == "both" and index % 2 == 1)

    def drawn(value: float | Law | BySex, *names: int | str) -> float:
        law = (value.female if female else value.male) if isinstance(value, BySex) else value
        return float(draw(law, place, patients.seed, index, *names)[0])

    with blaming("phantom."):
        torso = Torso(**{name: drawn(value, name) for name, value in patients.torso})
    defects = tuple(
        Defect(angle, drawn(patients.extent_deg, "extent", site), drawn(patients.length_cm, "length", site), position)
        for site, (angle, position) in enumerate(patients.sites)
    )
    for defect in defects:
        try:
            torso.defect_centroid_cm(defect)
        except InputError as error:
            raise InputError(f"defects.{error}".replace("defects.position ", "defects.positions ")) from None
    return Member(female, torso, defects)
