"""`users`: the way back into the console."""

from typing import Annotated

import typer

from dicom_node.cli.labels import COMMAND_LINE
from dicom_node.cli.options import Config, Database, DataDir, open_store

app = typer.Typer(no_args_is_help=True, help="The console's accounts.")


@app.command()
def reset(
    name: Annotated[str, typer.Argument(help="The account.")],
    console_port: Annotated[int | None, typer.Option(help="If the node was started with it.")] = None,
    data_dir: DataDir = None,
    database: Database = None,
    config: Config = None,
) -> None:
    """Clear an account's password, and print a link that signs it in once, within the hour."""
    from dicom_node.config.loading import load_settings
    from dicom_node.console.address import console_url
    from dicom_node.store import accounts

    with open_store(config, data_dir, database) as store, store.writing() as connection:
        accounts.set_password(connection, name, None)
        accounts.record(connection, COMMAND_LINE, f"cleared the password of {name}")
        link = accounts.issue(connection, name, "link")
    print(console_url(load_settings(config, console_port=console_port), link))
