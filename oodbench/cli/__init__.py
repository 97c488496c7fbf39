"""The command line: parse, call, print. Each command imports what it needs, so that --help stays quick."""

import io
import sys

import typer

from oodbench.cli import inspecting, running
from oodbench.errors import InputError, describe

app = typer.Typer(
    help="Benchmark out-of-distribution and anomaly detectors. Start with: oodbench run digits",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(running.run)
app.command()(running.report)
app.command()(inspecting.metrics)
app.command("list")(inspecting.list_plugins)


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 for success, 1 if something failed, 2 for bad input and 130 on Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(arguments, prog_name="oodbench")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"Error: {describe(error)}", file=sys.stderr)
        sys.exit(1)
