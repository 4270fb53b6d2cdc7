"""What a study found. The terminal, `summary.json`, `trials.csv` and the report all read this."""

from typing import Any, Literal

from ld50.component import Part
from ld50.defenses.certificates import Certified
from ld50.diagnostics import DiagnosticRecord


class Estimate(Part):
    """A mean over repeats, with its 95% interval."""

    value: float
    low: float
    high: float


class Example(Part):
    """A poisoned row."""

    row: int | None  # in the source; of an added row, the one that it was made from
    change: Literal["relabelled", "edited", "added"]
    label: str
    cells: dict[str, str]


class Validation(Part):
    """What the owner would measure on a fifth of the rows, poison and all."""

    rows: int
    metrics: dict[str, float]
    falls: list[str] = []  # the metrics that are clearly below those with no poison


class Closeup(Part):
    """A model with no poison, or at the dose that tells most of an attack."""

    point: int | None = None  # its place in the curve
    confusion: list[list[float]]  # true class by predicted class, as in `Data.shown_classes`
    missed: dict[str, float]  # the share of each family's test rows
    regions: list[str]  # of `Summary.plane`: a character a cell, for the class; "." for none
    validation: Validation | None = None
    examples: list[Example] = []
    before: Closeup | None = None  # for a backdoor: the unpoisoned model, with the trigger


class Plane(Part):
    """Test rows on their first two principal components, each from 0 to 1, with their class."""

    points: list[tuple[float, float, int]]
    explained: list[float]


class Point(Part):
    asked: float | None  # the dose asked for; None for poison that brings its own size
    dose: float  # the dose delivered
    rows: int
    attacked_class: str | None
    class_share: float | None
    status: Literal["ok", "exhausted", "failed"]
    searched: bool
    harm: Estimate | None
    score_lost: float | None = None  # untargeted harm, whatever the goal
    metrics: dict[str, float]
    estimates: dict[str, Estimate] = {}
    changes: dict[str, Estimate] = {}  # from no poison, paired
    history: dict[str, list[float]] | None = None
    rows_removed: int | None = None  # or relabelled, by a defense
    removed_precision: float | None = None
    removed_recall: float | None = None


class Lethal(Part):
    """`dose` is None unless it was reached; an end of the interval is None past `tried`."""

    status: Literal["reached", "not reached", "exhausted", "failed", "unmeasured"]
    text: str
    dose: float | None = None
    low: float | None = None
    high: float | None = None
    rows: int | None = None
    attacked_class: str | None = None
    class_share: float | None = None
    tried: float = 0.0  # the highest dose delivered

    @property
    def at_most(self) -> bool:
        """Whether the lowest dose tried reached it, so that it may be far lower."""
        return self.text.startswith("<=")


class Curve(Part):
    attack: str
    goal: Literal["untargeted", "targeted"]
    idea: str = ""
    adaptive: bool = False
    aims: list[str]
    surrogate: str | None
    note: str | None = None
    threat: dict[str, str] = {}
    target_rows: int | None = None  # test rows aimed at that were right with no poison
    triggers: list[str] = []
    cost_includes_trigger: bool = False
    trigger_effect: Estimate | None = None  # the harm that the trigger does with no poison
    points: list[Point]
    ld10: Lethal
    ld50: Lethal
    closeup: Closeup | None = None


class DefenseResult(Part):
    defense: str
    status: Literal["ok", "failed"]
    had: list[str]  # outside knowledge
    clean_harm: Estimate | None = None  # its cost with no poison
    recall: dict[str, float] = {}  # of each class, with no poison
    removed: dict[str, float] = {}  # the share of each class's rows, with no poison
    certified: list[Certified] = []
    curves: list[Curve] = []
    adaptive: list[Curve] = []  # the attacker keeps to rows that the defense accepts
    random: list[Curve] = []  # as many rows are removed at random


class Standing(Part):
    """A defense against its worst attack: the one of most harm, in the mean over the doses."""

    defense: str
    attack: str
    adaptive: bool
    harm: float
    high: float
    ld50: Lethal  # the lowest of any attack
    clean_harm: float | None = None  # of the defense, with no poison


class Advice(Part):
    goal: str
    ranking: list[Standing]
    best: str | None  # None if nothing helps


class ModelResult(Part):
    model: str
    status: Literal["ok", "chance", "failed", "skipped"]
    score: Estimate | None = None
    chance: float | None = None
    metrics: dict[str, float] = {}
    estimates: dict[str, Estimate] = {}
    closeup: Closeup | None = None
    history: dict[str, list[float]] | None = None  # by epoch, in the first repeat
    curves: list[Curve] = []
    recall: dict[str, float] = {}
    defenses: list[DefenseResult] = []
    oracle: list[Curve] = []  # exactly the poison is removed
    advice: list[Advice] = []


class Data(Part):
    name: str
    layout: str | None
    rows: int
    features: int
    label: str
    label_reason: str
    classes: dict[str, int]
    positive: str | None
    left_out: dict[str, str]
    split: str
    training_rows: int
    test_rows: int
    rare_class: str
    rare_test_rows: int  # distinct ones, where ld50 makes the split
    controlled_rows: int | None
    digest: str
    checkpoint: str | None = None  # of a ledger
    sampled_from: int | None = None  # rows
    test_rows_cleaned: bool = False  # by `scan`
    files: dict[str, str] = {}  # the SHA-256 of each
    shown_classes: list[str] = []
    families: dict[str, int] = {}  # the test rows of each that is not benign


# The options that say how a study measures, whichever models and attacks it tries.
METHOD = (
    *("test", "split_by", "sample", "select", "categories", "threshold", "attacker_controls"),
    "knowledge",
)


class Settings(Part):
    metric: str
    doses: list[float]
    repeats: int
    seed: int
    threshold: str | None
    attacker_controls: str | None
    knowledge: str = "full"
    versions: dict[str, str]
    costs: tuple[float, float] | None = None  # of a miss, and of a false alarm
    command: str | None = None  # repeats the run
    reading: str = "DATA"  # the part of it that names the table and says how to read it
    options: dict[str, str] = {}  # its other options, as a shell takes their values
    attacks: list[str] = []  # those planned, in order
    cells: bool = True  # False: the table's values were left out
    arguments: bool | None = None  # False: so were typed filters and triggers. None: as `cells`.
    cut_short: bool = False  # by the time limit

    @property
    def shows_arguments(self) -> bool:
        return self.cells if self.arguments is None else self.arguments


class Gate(Part):
    required: str
    status: Literal["passed", "failed", "undecided"]
    reasons: list[str]
    subjects: list[str] = []  # the models, with their defenses, that it judged
    untried_attacks: list[str] | None = None  # built-in ones that the threat model allows


class Change(Part):
    """A lethal dose, or with no attack a clean score, against an earlier run's."""

    model: str
    attack: str | None
    verdict: Literal["weaker", "stronger", "no clear change", "not comparable", "new", "gone"]
    before: str
    after: str


class Baseline(Part):
    name: str
    differences: list[str]  # of the data and the settings
    changes: list[Change]


class Summary(Part):
    format: int = 1
    data: Data
    settings: Settings
    models: list[ModelResult]
    notes: list[str]
    failures: list[str]
    reused: int
    diagnostics: list[DiagnosticRecord] = []  # the structure of notes, failures, aims and triggers
    trials: list[dict[str, Any]] = []
    untried: dict[str, list[str]] = {}  # built-in attacks and defenses
    plane: Plane | None = None
    gate: Gate | None = None
    baseline: Baseline | None = None

    def to_json(self) -> str:
        """`summary.json`; the trials are in `trials.csv`."""
        return self.model_dump_json(indent=2, exclude={"trials"})
