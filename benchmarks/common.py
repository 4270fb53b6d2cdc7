"""Where the public data is, and how a whole process is timed."""

import math
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

DATA = Path(os.environ.get("LD50_DATA", Path(__file__).parents[2] / "shared" / "data"))
KDD_TRAIN = DATA / "nsl-kdd" / "KDDTrain+.txt.gz"
KDD_TEST = DATA / "nsl-kdd" / "KDDTest+.txt.gz"


def timed(*arguments: object, fine: tuple[int, ...] = (0,), limit: float = 0) -> list[float]:
    """Seconds, and peak megabytes of the largest process, for `python ARGUMENTS`.

    Neither is a number if its exit status is not `fine`. At a `limit` it is stopped. A small
    process starts it, since a child's peak begins at its parent's.
    """
    line = [sys.executable, __file__, str(limit or 1e6), *map(str, arguments)]
    status, *figures = map(float, subprocess.check_output(line).split())
    return figures if status in fine or 0 < limit <= figures[0] else [math.nan, math.nan]


def watch(limit: str, *arguments: str) -> None:
    started = time.perf_counter()
    line = [sys.executable, *arguments]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL, process_group=0)
    timer = threading.Timer(float(limit), os.killpg, (process.pid, signal.SIGKILL))
    timer.start()
    _, status, usage = os.wait4(process.pid, 0)
    timer.cancel()
    print(os.waitstatus_to_exitcode(status), time.perf_counter() - started, usage.ru_maxrss / 1024)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    watch(*sys.argv[1:])
