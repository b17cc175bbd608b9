"""Options that several commands take."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from dicom_node.store.database import Store

Config = Annotated[Path | None, Option(metavar="FILE", help="Settings. [default: dicom-node.toml, if there is one]")]
DataDir = Annotated[Path | None, Option(metavar="DIR", help="The folder with the database and the spool.")]
Model = Annotated[Path | None, Option(metavar="DIR", help="A model bundle, in place of the default.")]
Pacs = Annotated[
    list[str] | None, Option(metavar="AET@HOST:PORT", help="A PACS that gets results, and may send. Repeatable.")
]
AeTitle = Annotated[str | None, Option(help="The node's AE title. [default: DICOM_NODE]")]
Json = Annotated[bool, Option("--json", help="Print JSON, one object a line.")]


@contextmanager
def open_store(config: Path | None, data_dir: Path | None) -> Iterator["Store"]:
    from dicom_node.config.loading import load_settings
    from dicom_node.store.database import Store

    store = Store(load_settings(config, data_dir=data_dir).data_dir)
    try:
        yield store
    finally:
        store.close()
