"""The `ld50` command. Commands import the library when they run, so that help is quick."""

import gc
import io
import os
import sys
import threading
import traceback
from typing import Annotated

import typer

from ld50 import __version__
from ld50.cli import assess, catalogue, demo, harden, inspect, ledger, poison, reproduce, scan
from ld50.errors import Ld50Error, Tampered

app = typer.Typer(
    help="Measure how much training-data poison breaks a classifier, and find it. Try: ld50 demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo.demo)
app.command()(inspect.inspect)
app.command()(assess.assess)
app.command()(scan.scan)
app.command()(harden.harden)
app.command()(harden.predict)
app.add_typer(ledger.app, name="ledger")
app.command()(poison.poison)
app.command()(reproduce.reproduce)
app.command()(assess.report)
app.command()(inspect.fetch)
app.command("list")(catalogue.catalogue)


def _version(asked: bool) -> None:
    if asked:
        print(f"ld50 {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def run(arguments: list[str] | None = None) -> int:
    """The exit status. Status 1 means a finding, so no fault may end with it."""
    status = 2
    try:
        app(arguments, prog_name="ld50")
    except SystemExit as end:
        if end.code != 130:
            return int(end.code or 0)
        message = "Stopped. Finished trials are kept: run the same command to go on."
    except (Ld50Error, OSError) as error:
        message, status = str(error), 1 if isinstance(error, Tampered) else 2
    except MemoryError:
        message = "Out of memory. Use fewer rows, or fewer --jobs."
    except Exception:
        traceback.print_exc()
        message = "This is a fault in ld50. Please report it, with the lines above."
    from ld50.cli.console import complain

    complain("Error", message)
    return status


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a terminal that cannot show a name
    gc.set_threshold(100_000)  # by default, a third of the time to import goes to collecting
    status = run()
    pool = [thread for thread in threading.enumerate() if thread.name.startswith("ThreadPool")]
    for thread in pool[:1]:
        thread.join(0.2)
    if any(thread.is_alive() for thread in pool):
        sys.stdout.flush()
        os._exit(status)  # a fit cannot be interrupted, and Python would wait for it
    gc.freeze()  # and as much again on the way out
    sys.exit(status)
