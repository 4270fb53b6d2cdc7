"""`inspect`: what is in a table, and what would ld50 use of it?"""

from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from ld50.api.arguments import DataArguments, load_beside, load_data
from ld50.data.dataset import Dataset
from ld50.data.profile import Profile, profile
from ld50.data.selection import Selection
from ld50.data.views import Views, views
from ld50.files import protect, spare, write_text
from ld50.report.html import framed, inspection_page, is_page_of
from ld50.report.inspection import inspection_view
from ld50.report.terminal import plain


@dataclass(frozen=True, repr=False)
class Inspection:
    """What `inspect` found. Pass it as `schema=` to fix each column's role."""

    profile: Profile
    _data: Dataset

    def to_frame(self) -> pd.DataFrame:
        """One row a column."""
        return pd.DataFrame(column.model_dump() for column in self.profile.columns)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return self.profile.model_dump()

    def save(self, out: str | PathLike[str]) -> Path:
        """Write the page: to `out` if it ends in .html, else to `out/report.html`."""
        path = Path(out) if Path(out).suffix.lower() == ".html" else Path(out) / "report.html"
        protect(self._data.origin.paths, [path])
        spare(path, partial(is_page_of, "inspect"))
        write_text(path, self._page())
        return path

    @property
    def views(self) -> Views:
        """The numbers behind the page's charts."""
        return views(self._data, self.profile)

    def _page(self) -> str:
        return inspection_page(self.profile, self.views)

    def __repr__(self) -> str:
        return plain(inspection_view(self.profile))

    def _repr_html_(self) -> str:
        return framed(self._page())


def inspect(
    data: Any,
    y: Any = None,
    *,
    test: Any = None,
    select: str | None = None,
    sample: int | None = None,
    out: str | PathLike[str] | None = None,
    **options: Unpack[DataArguments],
) -> Inspection:
    """Read a table as every other verb would, and describe it."""
    selection = Selection.parse(select) if select else None
    table = load_data(data, y, options, sample=sample)
    if selection:
        selection.check(table)
    held = None if test is None else load_beside(table, test)
    result = Inspection(profile(table, held, selection), table)
    if out is not None:
        result.save(out)
    return result
