"""Run batches side by side, each on one core.

Built-in components spend their time outside the interpreter's lock, so threads share one copy
of every matrix. A user's code gets processes: it may hold the lock, or global state.
"""

import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import cloudpickle
import numpy as np
from threadpoolctl import threadpool_limits

from ld50.diagnostics import Diagnostic
from ld50.errors import Ld50Error, listing
from ld50.models.base import cells
from ld50.study.plan import Plan
from ld50.study.trial import Batch, Outcome, run_batch

SMALL_TABLE = 200_000  # cells
PATIENCE = 2.0  # seconds: a study of a small table may end before processes could start
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)

_plan: Plan  # of this process, if it is a worker


class Workers:
    def __init__(self, plan: Plan, jobs: int) -> None:
        self.plan, self.jobs = plan, jobs
        self._threads = suits_threads(plan)
        self._pool: Executor | None = ThreadPoolExecutor(jobs) if self._threads else None
        self._spawn_at = time.monotonic() + PATIENCE * (cells(plan.data) < SMALL_TABLE)

    @property
    def capacity(self) -> int:
        if self._pool is None and self.jobs > 1 and time.monotonic() >= self._spawn_at:
            self._spawn()
        return self.jobs if self._pool else 1

    def choose(self, stages: list[int]) -> int:
        """One stage at a time, so that its matrices are still in memory."""
        return stages[0]

    def submit(self, batch: Batch) -> Future[list[Outcome]]:
        if self._pool and self._threads:
            return self._pool.submit(run_batch, self.plan, batch)
        if self._pool:
            return self._pool.submit(_run_in_worker, batch)
        done: Future[list[Outcome]] = Future()
        done.set_result(run_apart(self.plan, batch))
        return done

    def collect(self, future: Future[list[Outcome]], running: list[Batch]) -> list[Outcome]:
        try:
            return future.result()
        except BrokenExecutor as error:
            models = {self.plan.victim_of(batch.subject).model.title for batch in running}
            raise Ld50Error(
                f"A worker died while fitting {listing(sorted(models))}: it crashed, or ran out "
                "of memory. Finished trials are kept. Try --jobs 1."
            ) from error

    def close(self) -> None:
        if self._pool:
            ending = (
                {"wait": False, "cancel_futures": True} if self._threads else {"kill_workers": True}
            )
            self._pool.shutdown(**ending)

    def _spawn(self) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        try:
            shipped = cloudpickle.dumps(self.plan)
        except Exception as error:
            warnings.warn(f"Running on one core: cannot copy the study ({error}).", stacklevel=1)
            self.jobs = 1
            return
        self._pool = ProcessPoolExecutor(
            self.jobs, initializer=_start_worker, initargs=(shipped, os.getpid()), env=ONE_THREAD
        )


@contextmanager
def working(workers: Workers) -> Iterator[Workers]:
    try:
        with threadpool_limits(1):
            yield workers
    finally:
        workers.close()


def suits_threads(plan: Plan) -> bool:
    return plan.built_in and all(victim.model.threaded for victim in plan.victims)


def run_apart(plan: Plan, batch: Batch) -> list[Outcome]:
    """Keep the user's warnings for the summary, and the global generator as it was."""
    state = np.random.get_state()
    np.random.seed(plan.trial_seed(batch.trials[0][1]))
    with warnings.catch_warnings(record=True, action="default") as caught:
        outcomes = run_batch(plan, batch)
    np.random.set_state(state)
    if not caught:
        return outcomes
    text = str(caught[0].message).strip().splitlines()[0]
    warning = Diagnostic("warning", t"{caught[0].category.__name__}: {text:data}")
    return [replace(outcome, message=outcome.message or warning) for outcome in outcomes]


def _start_worker(shipped: bytes, parent: int) -> None:
    from joblib.externals.loky import process_executor

    global _plan
    # Its matrices are no leak, but loky would take them for one and start a new worker.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # standard output is for results
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
    _plan = cloudpickle.loads(shipped)


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _run_in_worker(batch: Batch) -> list[Outcome]:
    return run_apart(_plan, batch)
