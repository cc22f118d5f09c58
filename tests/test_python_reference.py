import inspect
import re
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

from spectfarm.results.results import Results

_PARTS = re.split(r"^#+ (.*)\n", (Path(__file__).parents[1] / "docs/python.md").read_text(), flags=re.MULTILINE)
SECTIONS = {title.strip("`"): text for title, text in zip(_PARTS[1::2], _PARTS[2::2], strict=True) if "`" in title}


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values() if p.name != "self"]


@pytest.mark.parametrize("title", SECTIONS)
def test_every_public_name_is_listed_with_its_true_signature(title):
    home = Results if title == "Results" else import_module(title)
    first_cells = "".join(re.findall(r"^\| (`.*?`) \|", SECTIONS[title], re.MULTILINE))
    listed = dict(re.findall(r"`([\w.]+)(\(.*?\))?`", first_cells))
    assert set(getattr(home, "__all__", ["table"])) - {"__version__", *listed} == set()
    for name, written in listed.items():
        found = reduce(getattr, name.split("."), home)
        if written not in ("", "(...)"):
            assert parameters(eval(f"lambda {written[1:-1]}: None")) == parameters(found), name
