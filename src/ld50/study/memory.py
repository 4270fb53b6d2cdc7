"""How many workers the memory can bear."""

from collections.abc import Callable

from ld50.attacks.blind import Random, Range, Targeted
from ld50.data.cells import is_text
from ld50.data.encode import MAX_LEVELS
from ld50.data.limits import available
from ld50.errors import DataError
from ld50.models.boosting import XGBoost
from ld50.models.classic import KERNEL_MEGABYTES, SVC
from ld50.models.linear import Logistic
from ld50.study.plan import Plan
from ld50.study.workers import suits_threads

PROCESS = 300e6  # bytes, for Python and the libraries
KERNEL = KERNEL_MEGABYTES * 1e6
ROW = 150  # bytes: labels, scores, hashes and positions


def needs(plan: Plan) -> tuple[float, float]:
    """Bytes beyond the table itself: those that threads share, and those of each worker."""
    features = [cells for _, cells in plan.data.features.items()]
    width = sum(min(len(c.cat.categories), MAX_LEVELS) if is_text(c) else 1 for c in features)
    dense: int = not all(isinstance(victim.model, Logistic | XGBoost) for victim in plan.victims)
    dense += sum(not isinstance(attack, Random | Range | Targeted) for attack in plan.attacks) > 0
    table = plan.data.table.memory_usage().sum()
    rows = len(plan.data) + (0 if plan.test is None else len(plan.test))
    stages = 1 if plan.test is not None else min(2, plan.repeats)
    shared = stages * (table + rows * (ROW + 8 * len(features) + 4 * width * dense))
    own = 0.2 if all(isinstance(victim.model, Logistic) for victim in plan.victims) else 0.7
    kernel = min(KERNEL, 4 * rows**2) * any(isinstance(v.model, SVC) for v in plan.victims)
    if suits_threads(plan):
        return shared, kernel + own * shared / stages
    return table, kernel + PROCESS + table + (1 + own) * shared


def affordable(plan: Plan, jobs: int, warn: Callable[[str], None]) -> int:
    (shared, each), free = needs(plan), available()
    if shared + each > free:
        rows = float(f"{len(plan.data) * free / (shared + each) / 2:.1g}")
        raise DataError(
            f"A study of {len(plan.data):,} rows needs about {(shared + each) / 1e9:,.1f} GB, and "
            f"{free / 1e9:,.1f} GB is free. Give --sample {rows:.0f}."
        )
    if (most := max(1, int((free - shared) / each))) < jobs:
        warn(f"Using {most} of {jobs} cores: each takes about {each / 1e9:,.1f} GB of memory.")
    return min(jobs, most)
