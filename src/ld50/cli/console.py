"""Results go to standard output; progress, warnings and errors to standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from ld50.report.terminal import text


def show(view: RenderableType) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, 100)
    console.print(view, crop=False)


def say(*lines: str) -> None:
    for line in lines:
        Console().print(text(line), soft_wrap=True)


def complain(word: str, message: str) -> None:
    style = "bold red" if word == "Error" else "bold yellow"
    Console(stderr=True).print(text(f"{word}:", style), text(message), soft_wrap=True)


@contextmanager
def waiting(doing: str) -> Iterator[None]:
    """A spinner, on a terminal only."""
    with redirect_stdout(sys.stderr), Console(stderr=True).status(doing):
        yield


@contextmanager
def working() -> Iterator[Callable[[float, int], None]]:
    """A progress bar, on a terminal only. What the user's own code prints stays out of results."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn())
    bar = Progress(
        *columns,
        TimeRemainingColumn(compact=True),
        TextColumn("left"),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        speed_estimate_period=600,
        refresh_per_second=4,
    )
    task = bar.add_task("Starting", total=1)
    with redirect_stdout(sys.stderr), bar:
        yield lambda share, trials: bar.update(
            task, completed=share, description=f"{trials} trials"
        )
