"""`database`: from SQLite to PostgreSQL."""

from typing import Annotated

import typer

from dicom_node.cli.options import Config, DataDir
from dicom_node.cli.text import show

app = typer.Typer(no_args_is_help=True, help="Move to PostgreSQL.")


@app.command()
def move(
    url: Annotated[str, typer.Argument(help="An empty database: postgresql://USER:PASSWORD@HOST/NAME")],
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Carry a stopped node's SQLite database into PostgreSQL."""
    from dicom_node.config.loading import load_settings
    from dicom_node.store import leases, moving

    folder = load_settings(config, data_dir=data_dir, database=url).data_dir
    with leases.alone_in(folder):
        show(f"Moved {moving.move(folder, url)} jobs. From now on, give every node and command that --database.")
