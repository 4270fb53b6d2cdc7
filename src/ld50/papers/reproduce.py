"""`reproduce`: a published study, as it was published and done soundly."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

import pandas as pd

from ld50.api.inspect import Inspection, inspect
from ld50.errors import SettingError, choices
from ld50.files import OwnerCheck, claim, has_prefix, read_json_object, write_text
from ld50.papers import deepfool, ledger, pima, supply_chain
from ld50.papers.lab import Lab
from ld50.report.html import framed, is_page_of, render
from ld50.report.reproduction import reproduction_view
from ld50.report.spreadsheet import write_sheet
from ld50.report.terminal import plain
from ld50.study.comparison import Comparison

PAPERS = {"supply-chain": supply_chain, "deepfool": deepfool, "pima": pima, "ledger": ledger}
OUTPUTS: dict[str, OwnerCheck] = {
    "report.html": partial(is_page_of, "reproduce"),
    "comparison.csv": lambda path: has_prefix(path, "model,attack,dose,metric,published,"),
    "summary.json": lambda path: {"as_published", "claims"} <= read_json_object(path).keys(),
}
ARMS = ("as_published", "sound")


@dataclass(frozen=True, repr=False)
class Reproduction:
    """Printing it gives the terminal's summary, and a notebook shows the report."""

    comparison: Comparison
    _table: Inspection

    def to_frame(self) -> pd.DataFrame:
        """What `comparison.csv` holds: the three columns, and then the ends of our intervals."""
        return pd.DataFrame(
            dict(line)
            | {
                arm + ending: getattr(getattr(line, arm), end, None)
                for ending, end in (("", "value"), ("_low", "low"), ("_high", "high"))
                for arm in ARMS
            }
            for line in self.comparison.lines
        ).astype(dict.fromkeys(("published", *ARMS), float))

    def to_json(self) -> str:
        """What `summary.json` holds."""
        return self.comparison.model_dump_json(indent=2)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write `report.html`, `comparison.csv` and `summary.json`."""
        claim(Path(folder), OUTPUTS)
        page, table, summary = (Path(folder) / name for name in OUTPUTS)
        write_text(page, self._page())
        write_sheet(table, self.to_frame())
        write_text(summary, self.to_json())

    def _page(self) -> str:
        table = self._table
        return render(
            "reproduce.html", study=self.comparison, profile=table.profile, views=table.views
        )

    def __repr__(self) -> str:
        return plain(reproduction_view(self.comparison))

    def _repr_html_(self) -> str:
        return framed(self._page())


def reproduce(
    name: str,
    data: str | PathLike[str] | None = None,
    *,
    repeats: int | None = None,
    exact_svc: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    out: str | PathLike[str] | None = None,
    on_progress: Callable[[float, int], None] = lambda share, trials: None,
) -> Reproduction:
    """Run `supply-chain`, `deepfool`, `pima` or `ledger`. With `out`, it can resume."""
    if (paper := PAPERS.get(name.lower())) is None:
        raise SettingError(f"There is no study '{name}'. {choices(name, PAPERS)}")
    if exact_svc and paper is not supply_chain:
        raise SettingError("--exact-svc is for supply-chain.")
    folder = None if out is None else Path(out)
    count = paper.REPEATS if repeats is None else repeats
    lab = Lab(
        None if data is None else Path(data), count, seed, jobs, folder, exact_svc, on_progress
    )
    paths = paper.find(lab)
    table = inspect(paths[0], sample=deepfool.ROWS if paper is deepfool else None)
    if folder:
        claim(folder, OUTPUTS, paths)
    result = Reproduction(paper.study(lab), table)
    if folder:
        result.save(folder)
    return result
