"""Run batches on a Dask cluster. The plan, with its table, goes to each worker once."""

import math
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import nullcontext, suppress
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from ld50.errors import Ld50Error, SettingError
from ld50.study.fingerprint import own_code
from ld50.study.plan import Plan
from ld50.study.trial import Batch, Outcome, explain, run_batch
from ld50.study.workers import Workers, run_apart

try:
    import distributed
    from distributed.client import ClosedClientError
except ImportError:
    raise SettingError("--scheduler needs Dask. Run: pip install 'ld50[dask]'") from None

PATIENCE = 10  # seconds, for the scheduler to answer
AHEAD = 2  # batches for each thread, so that none waits for the client
_GLOBAL_STATE = threading.Lock()  # a user's code may use it, so a process runs one batch at a time


class Shipment(distributed.WorkerPlugin):  # type: ignore[misc]
    """The scheduler hands it to every worker, those that join later too."""

    def __init__(self, plan: bytes, code: str) -> None:
        self.packed, self.code = plan, code

    def plan(self) -> Plan:
        with _GLOBAL_STATE if self.packed else nullcontext():
            if self.packed:
                if self.code != own_code():
                    raise Ld50Error("its ld50, Python or libraries are not the client's versions.")
                self._plan: Plan = cloudpickle.loads(self.packed)
                self._limits, self.packed = threadpool_limits(1), b""
        return self._plan

    def teardown(self, worker: Any) -> None:
        if not self.packed:
            self._limits.restore_original_limits()


class Cluster(Workers):
    def __init__(
        self, plan: Plan, scheduler: Any, deadline: float, warn: Callable[[str], None]
    ) -> None:
        self.plan, self._own = plan, isinstance(scheduler, str)
        try:
            shipment = Shipment(cloudpickle.dumps(plan), own_code())
        except Exception as error:
            raise SettingError(f"Cannot copy the study to a cluster: {explain(error)}") from error
        try:
            self._client = scheduler
            if self._own:
                self._client = distributed.Client(scheduler, timeout=PATIENCE, set_as_default=False)
        except (OSError, ValueError) as error:
            raise SettingError(
                f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`."
            ) from error
        self._name = f"ld50:{self._client.id}:{uuid.uuid4().hex}"
        self._executors: dict[str, Any] = {}
        self._sent: dict[Future[list[Outcome]], str] = {}  # the worker that each was meant for
        self._holders: dict[int, set[str]] = {}  # for a stage, the workers that have encoded it
        try:
            self._client.run_on_scheduler(_drop_orphans)
            self._client.register_plugin(shipment, name=self._name)
        except Exception as error:
            self.close()
            raise _lost(error) from error
        self._count()
        if not self._cores:
            warn("The cluster has no workers yet. The study waits for one.")
        if not self._cores and deadline < math.inf:
            try:
                self._client.wait_for_workers(1, timeout=max(1, deadline - time.monotonic()))
            except TimeoutError:
                self.close()
                raise Ld50Error("No worker came within the time limit. Start one.") from None

    @property
    def capacity(self) -> int:
        return AHEAD * self.jobs

    def choose(self, stages: list[int]) -> int:
        """One that the next worker has encoded already, or else that the fewest others have."""
        worker, held = self._idlest(), {s: self._holders.get(s, set()) for s in stages}
        return min(stages, key=lambda stage: 0 if worker in held[stage] else 1 + len(held[stage]))

    def submit(self, batch: Batch) -> Future[list[Outcome]]:
        worker = self._idlest()
        self._holders.setdefault(self.plan.stage_of[batch.trials[0][1]], set()).add(worker)
        try:
            if worker not in self._executors:
                wish = {"workers": [worker], "allow_other_workers": True} if worker else {}
                self._executors[worker] = self._client.get_executor(pure=False, **wish)
            future = self._executors[worker].submit(_run_on_worker, self._name, batch)
        except Exception as error:
            raise _lost(error) from error
        self._sent[future] = worker
        return future

    def collect(self, future: Future[list[Outcome]], running: list[Batch]) -> list[Outcome]:
        del self._sent[future]
        try:
            outcomes = future.result()
        except Exception as error:
            raise _lost(error) from error
        with suppress(Exception):  # workers come and go
            self._count()
        return outcomes

    def _count(self) -> None:
        self._cores: dict[str, int] = self._client.nthreads()
        self.jobs = max(1, sum(self._cores.values()))

    def _idlest(self) -> str:
        busy = Counter(self._sent.values())
        return min(self._cores, key=lambda worker: busy[worker] / self._cores[worker], default="")

    def close(self) -> None:
        with suppress(Exception):  # the scheduler may be gone
            for executor in self._executors.values():
                executor.shutdown(wait=False)
            if self._client.status == "running":
                self._client.unregister_worker_plugin(self._name)
        if self._own:
            with suppress(Exception):
                self._client.close(timeout=2)


def _lost(error: Exception) -> Ld50Error:
    if isinstance(error, distributed.KilledWorker):
        cause = "Workers kept dying on one batch: it crashed them, or ran out of memory."
    elif isinstance(error, CancelledError | OSError | ClosedClientError):
        cause = "The connection to the scheduler was lost."
    else:
        cause = (
            f"The cluster cannot run the study: {explain(error)} It needs the client's packages, "
            "and your modules."
        )
    return Ld50Error(f"{cause} Finished trials are kept: run the same command to go on.")


async def _drop_orphans(dask_scheduler: Any) -> None:
    """A client that was killed leaves its table on the workers."""
    for name in list(dask_scheduler.worker_plugins):
        if name.startswith("ld50:") and name.split(":")[1] not in dask_scheduler.clients:
            await dask_scheduler.unregister_worker_plugin(None, name)


def _run_on_worker(name: str, batch: Batch) -> list[Outcome]:
    plan = distributed.get_worker().plugins[name].plan()
    if plan.built_in:
        return run_batch(plan, batch)
    with _GLOBAL_STATE:
        return run_apart(plan, batch)
