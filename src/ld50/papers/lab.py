"""Where a reproduction finds its data, and runs its studies."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ld50.api.arguments import load_training
from ld50.api.assess import assess
from ld50.api.fetch import data_folder
from ld50.data.dataset import Dataset
from ld50.data.public import public_set
from ld50.errors import DataError
from ld50.study.summary import Summary


@dataclass
class Lab:
    given: Path | None  # --data
    repeats: int
    seed: int
    jobs: int | None
    out: Path | None
    exact_svc: bool
    progress: Callable[[float, int], None]
    _done: tuple[float, int] = (0.0, 0)

    def find(self, name: str, *patterns: str, beside: bool = False) -> Path:
        """The first match in a data set's folder. A given file is it, or lies `beside` it."""
        root = self.given or data_folder()
        if self.given and not root.exists():
            raise DataError(f"--data: there is no {root}. Check the path.")
        if root.is_file() and not beside:
            return root
        folder = root.parent if root.is_file() else root
        folder = folder / name if self.given is None or (folder / name).is_dir() else folder
        for pattern in patterns if folder.is_dir() else ():
            if found := [folder] if pattern == "." else sorted(folder.glob(pattern)):
                return found[0]
        known = public_set(name)
        how = f"Run `ld50 fetch {name}`" if known.files else f"Download it from {known.home}"
        raise DataError(
            f"This study needs {name} ({patterns[0]}), which is not in {folder.resolve()}. {how}, "
            "or say where it is with --data or LD50_DATA."
        )

    def run(self, name: str, share: float, data: Any, **arguments: Any) -> Summary:
        """One study, which is this `share` of the work. Its trials are kept under its name."""
        before, trials = self._done
        usual: dict[str, Any] = {
            "repeats": self.repeats,
            "seed": self.seed,
            "jobs": self.jobs,
            "stealth": False,
        }
        summary = assess(
            data,
            **usual | arguments,
            out=self.out and self.out / "runs" / name,
            on_progress=lambda part, count: self.progress(before + share * part, trials + count),
        ).summary
        self._done = before + share, trials + len(summary.trials)
        return summary


def kdd_train(lab: Lab) -> Path:
    return lab.find("nsl-kdd", "KDDTrain+.txt*", "KDDTrain+.*")


def frame_of(data: Dataset) -> pd.DataFrame:
    """The features, and each row's class."""
    return data.original().assign(label=pd.Series(data.classes).to_numpy()[data.y])


def read_frame(path: Path, sample: int) -> pd.DataFrame:
    return frame_of(load_training(path, None, {}, sample=sample))
