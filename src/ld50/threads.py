"""Run work that releases the interpreter's lock on several cores, with the same results."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from ld50.errors import SettingError


def cores(jobs: int | None) -> int:
    """None and -1 stand for all that there are."""
    if jobs is None or jobs == -1:
        from joblib import cpu_count  # it respects a container's limit

        return int(cpu_count())
    if jobs < 1:
        raise SettingError(f"--jobs must be 1 or more, not {jobs}.")
    return jobs


def both[A, B](first: Callable[[], A], second: Callable[[], B], jobs: int) -> tuple[A, B]:
    if jobs == 1:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        later = pool.submit(second)
        return first(), later.result()


def each[A, B](work: Callable[[A], B], items: Iterable[A], jobs: int) -> list[B]:
    if jobs == 1:
        return list(map(work, items))
    with ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(work, items))
