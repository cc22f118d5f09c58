import numpy as np
import pytest

from spectfarm.errors import InputError
from spectfarm.results.readers.analysis import Analysis
from spectfarm.results.readers.selection import Selection, select


def peer(reference, title):
    """The numbers on each line of one of MRMCaov's reports, without the row labels."""
    lines = (reference / "readers/peer_results.txt").read_text().split(f"## {title}")[1].splitlines()
    test, change, first, second, readers = (lines[row].split()[1:] for row in (2, 4, 6, 7, 8))
    return [np.array(row, float) for row in (test[5:], change[3:], [first, second], readers)]


@pytest.mark.parametrize("file", ["vandyke.csv", "vandyke.lrc", "vandyke.imrmc", "franken.csv"])
@pytest.mark.parametrize(
    ("curve", "within"), [("trapezoidal", {"rel": 1e-7}), ("binormal", {"rel": 5e-4, "abs": 1e-5})]
)
def test_published_ratings_give_the_results_of_mrmcaov(reference, file, curve, within):
    study = "Franken" if "franken" in file else "VanDyke"
    test, change, means, readers = peer(reference, f"{study} {'binormal' if curve == 'binormal' else 'empirical'}")
    analysis = Analysis(select(reference / "readers" / file), curve)
    record = analysis.record()
    assert [record[key] for key in ("f", "df1", "df2", "p")] == pytest.approx(test, **within)
    assert list(record["auc"].values()) == pytest.approx(means[:, 0], **within)
    assert analysis.treatments()[["se", "df", "low", "high"]].to_numpy() == pytest.approx(means[:, 3:], **within)
    assert analysis.readers()["auc"].to_numpy() == pytest.approx(readers, **within)
    assert analysis.differences().iloc[0, 2:].tolist() == pytest.approx(change[[0, 1, 3, 4, 6]], **within)
    assert analysis.readers()["degenerate"].tolist() == (readers == 1).tolist()
    assert not record["simulated"]


def test_a_subset_is_analysed_as_if_the_rest_were_not_there(tmp_path):
    values = np.random.default_rng(0).integers(1, 6, (4, 3, 12))
    rows = [f"simulated {r},a={t // 2} b={t % 2},{c},{c % 2},{x}\n" for (t, r, c), x in np.ndenumerate(values)]
    for name, kept in (("all.csv", rows[:-1]), ("some.csv", rows[:72])):
        (tmp_path / name).write_text("reader,treatment,case,truth,rating\n" + "".join(kept))
    expected = Analysis(select(tmp_path / "some.csv")).record()
    for selection in (Selection(["A=0"]), Selection(["b=0 a=0", "a=0 b=1"]), Selection(exclude=["a=1"])):
        assert Analysis(select(tmp_path / "all.csv", selection)).record() == expected
    lone = Analysis(select(tmp_path / "all.csv", Selection(readers=["simulated 0"])))
    assert (lone.fixed, lone.anova.df2) == ("readers", 33)
    assert lone.description().startswith("Simulated ratings.")
    with pytest.raises(InputError, match=r"no treatment a=2\. Use one of: a=0 b=0;"):
        select(tmp_path / "all.csv", Selection(["a=2"]))
