"""Arguments and options that several commands share."""

from enum import StrEnum
from typing import Annotated, Any

from typer import Argument, Option


class TableFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


class RecordFormat(StrEnum):
    table = "table"
    json = "json"


StudyArgument = Annotated[str, Argument(metavar="STUDY", help="A TOML study file, or a preset's name.")]
StoreArgument = Annotated[str, Argument(metavar="STORE", help="The store of an earlier or a live run.")]
StoreOption = Annotated[
    str | None, Option("--store", metavar="PATH", help="Where results go. Default: the study's name with .zarr.")
]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Replace a key of the study; KEY= restores its default. Repeatable."),
]
Where = Annotated[
    list[str] | None, Option("--where", metavar="KEY=VALUE", help="Only treatments with this swept value. Repeatable.")
]
Workers = Annotated[int | None, Option(metavar="N", help="Local worker processes. Default: one a core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers instead.")]
Metric = Annotated[str | None, Option(metavar="NAME", help="The figure of merit. Default: d_a, or vus.")]
Tabular = Annotated[TableFormat, Option("--format", case_sensitive=False, help="CSV and JSON carry full precision.")]
Record = Annotated[RecordFormat, Option("--format", case_sensitive=False, help="How to print it.")]


def assignments(texts: list[str] | None) -> dict[str, Any]:
    from spectfarm.study.assignments import parse_assignment

    return dict(map(parse_assignment, texts or []))
