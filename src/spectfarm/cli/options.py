"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

if TYPE_CHECKING:
    from spectfarm.farm.running import Site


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
    str | None,
    Option("--store", metavar="PATH", help="A folder or s3://BUCKET/PATH. Default: the study's name with .zarr."),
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
Cluster = Annotated[str | None, Option(metavar="FILE", help="Run as Slurm, PBS, SGE or LSF jobs, as this file says.")]
TlsCaFile = Annotated[Path | None, Option(metavar="FILE", help="For a tls:// scheduler: the authority's certificate.")]
TlsCert = Annotated[Path | None, Option(metavar="FILE", help="For a tls:// scheduler: this client's certificate.")]
TlsKey = Annotated[Path | None, Option(metavar="FILE", help="For a tls:// scheduler: this client's key.")]
Dashboard = Annotated[bool, Option("--dashboard", help="Serve the live dashboard, and Dask's, on loopback meanwhile.")]
Port = Annotated[int | None, Option(metavar="N", help="The dashboard's port; 0 takes any free one. Default: 5006.")]
Metric = Annotated[str | None, Option(metavar="NAME", help="The figure of merit. Default: d_a, or vus.")]
Tabular = Annotated[TableFormat, Option("--format", case_sensitive=False, help="CSV and JSON carry full precision.")]
Record = Annotated[RecordFormat, Option("--format", case_sensitive=False, help="How to print it.")]


class SiteOptions(NamedTuple):
    """The options that say where tasks run."""

    workers: int | None
    scheduler: str | None
    cluster: str | None
    tls_ca_file: Path | None
    tls_cert: Path | None
    tls_key: Path | None

    def words(self) -> list[str]:
        """As they are typed."""
        given = {name.replace("_", "-"): value for name, value in self._asdict().items() if value is not None}
        return [word for name, value in given.items() for word in (f"--{name}", str(value))]

    def site(self, dask_dashboard: bool = False) -> "Site":
        from spectfarm.farm.clusters import tls_security
        from spectfarm.farm.running import Site

        security = tls_security(self.tls_ca_file, self.tls_cert, self.tls_key)
        return Site(None, self.workers, self.scheduler, self.cluster, security, dask_dashboard)


def assignments(texts: list[str] | None) -> dict[str, Any]:
    from spectfarm.study.assignments import parse_assignment

    return dict(map(parse_assignment, texts or []))
