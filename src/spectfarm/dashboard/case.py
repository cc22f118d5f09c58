"""Choosing one case to look at."""

from typing import Any, NamedTuple

from bokeh.models import Slider

from spectfarm.dashboard.panel import Controls, Empty
from spectfarm.study.design import Design


class Site(NamedTuple):
    """One patient with a defect's location: a case of every class."""

    anatomy: int
    realization: int
    location: int

    def first_case(self, design: Design) -> int:
        """Its first class's number within the anatomy."""
        return (self.realization * design.locations + self.location) * len(design.classes)

    def __str__(self) -> str:
        return f"anatomy {self.anatomy}, realization {self.realization}, defect location {self.location}"


class CasePicker(Controls):
    def build(self) -> list[Any]:
        designs = self.view.results.catalogue.manifest["designs"]
        sliders = []
        for name, plural in zip(Site._fields, ("anatomies", "realizations", "locations"), strict=True):
            last = max(design[plural] for design in designs) - 1
            slider = Slider(title=f"Case's {name}", name=name, start=0, end=max(last, 1), value=0, visible=last > 0)
            sliders.append(self.view.watch(slider))
        return sliders

    def site(self, design: Design) -> Site:
        site = Site(*(int(slider.value) for slider in self.widgets))
        if any(index >= count for index, count in zip(site, design[:3], strict=True)):
            raise Empty(f"This treatment has no case with {site}.")
        return site
