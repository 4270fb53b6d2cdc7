"""Reading and typing a 1 GB CIC-style file against pandas.read_csv, each in its own process.

The file repeats the rows of the raw CIC-DDoS2019 samples, with a new row number, flow ID and
timestamp on each.
"""

import tempfile
from datetime import datetime, timedelta
from itertools import count, cycle
from pathlib import Path

from common import DATA, row, timed

SIZE = 1e9
READERS = {
    "pandas.read_csv": "import pandas; pandas.read_csv(path)",
    "pandas.read_csv, one thread": (
        "import pandas; pandas.options.mode.max_threads = 1; pandas.read_csv(path)"
    ),
    "ld50": "from ld50.data.load import load; load(path)",
}


def write(path):
    samples = [f.read_text().splitlines() for f in sorted(DATA.glob("cic-ddos2019/raw-heads/*"))]
    rows = [line.split(",", 8) for lines in samples for line in lines[1:-1]]
    with path.open("w") as out:
        written = out.write(samples[0][0] + "\n")
        for number, cells in zip(count(), cycle(rows)):
            moment = datetime(2018, 12, 1) + timedelta(microseconds=1237 * number + 1)
            line = [str(number), f"{cells[1]}{number % 60_000}", *cells[2:7], str(moment), cells[8]]
            written += out.write(",".join(line) + "\n")
            if written > SIZE:
                return


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "flows.csv"
        write(path)
        row("reader", "seconds", "peak memory / file")
        for name, code in READERS.items():
            script = (
                f"import warnings; warnings.simplefilter('ignore'); path = {str(path)!r}; {code}"
            )
            seconds, memory = min(timed("-c", script) for _ in range(3))
            row(name, f"{seconds:.1f}", f"{memory * 2**20 / path.stat().st_size:.2f}")
