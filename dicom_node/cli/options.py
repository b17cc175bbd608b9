"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

Config = Annotated[Path | None, Option(metavar="FILE", help="Settings. [default: dicom-node.toml, if there is one]")]
DataDir = Annotated[Path | None, Option(metavar="DIR", help="The folder with the database and the spool.")]
Model = Annotated[Path | None, Option(metavar="DIR", help="A model bundle, in place of the default.")]
Pacs = Annotated[
    list[str] | None, Option(metavar="AET@HOST:PORT", help="A PACS that gets results, and may send. Repeatable.")
]
AeTitle = Annotated[str | None, Option(help="The node's AE title. [default: DICOM_NODE]")]
Json = Annotated[bool, Option("--json", help="Print JSON, one object a line.")]
