"""CSV files that people open in a spreadsheet, where text must not turn into a formula."""

from pathlib import Path

import pandas as pd

from ld50.data.lines import build_spreadsheet_quoter, write_lines
from ld50.files import replacing


def write_sheet(path: Path, frame: pd.DataFrame) -> None:
    flags = {
        name: column.map({True: "true", False: "false"})
        for name, column in frame.select_dtypes(bool).items()
    }

    with replacing(path) as scratch:
        write_lines(scratch, frame.assign(**flags), ",", build_spreadsheet_quoter(","))
