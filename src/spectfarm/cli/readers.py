"""Commands for human-reader studies."""

import typer

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
