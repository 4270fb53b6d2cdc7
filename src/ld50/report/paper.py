"""For papers: each chart as an SVG file, and a LaTeX table of means and spreads."""

import re
from collections.abc import Iterator
from itertools import chain

import pandas as pd

from ld50.data.table import counted
from ld50.report.evidence import charts
from ld50.report.html import render
from ld50.report.terminal import spelled
from ld50.study.summary import Summary
from ld50.units import percent

MARK = "% Written by ld50."
COLUMNS = {
    "harm": "Harm",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
}
COMMANDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}


def paper_files(summary: Summary) -> Iterator[tuple[str, str]]:
    """Each file's name, and its text."""
    yield "table.tex", latex(summary)
    for number, model in enumerate(summary.models, 1):
        name = re.sub(r"[^A-Za-z0-9]+", "-", model.model).strip("-")[:40]
        for metric, chart in charts(model).items():
            yield f"{number}-{name}-{metric}.svg", render("figure.svg", chart=chart)


def latex(summary: Summary) -> str:
    """The doses of the plan, without those of the search."""
    arms = (a for m in summary.models for d in m.defenses for a in (d.curves, d.adaptive))
    curves = chain(*(model.curves for model in summary.models), *arms)
    searched = {point.asked for curve in curves for point in curve.points if point.searched}
    trials = pd.DataFrame(summary.trials).astype(dict.fromkeys(COLUMNS, float))
    trials = trials[~trials["dose"].isin(searched)]
    keys = ["model", *["defense"] * (trials["defense"].nunique() > 1), "attack", "dose"]
    lines = [[key.capitalize() for key in keys] + list(COLUMNS.values())]
    for _, group in trials.groupby((trials["repeat"] == 0).cumsum()):
        dose = percent(group["dose"].mean())
        if (group["status"] == "exhausted").any():
            dose += f" (exhausted at {group['rows_poisoned'].mean():.0f} rows)"
        names = (*group[keys[:-1]].iloc[0], dose)
        lines.append([*map(_text, names), *(_spread(group[name]) for name in COLUMNS)])
    repeats = counted(summary.settings.repeats, "repeat")
    header, *rows = (" & ".join(line) + r" \\" for line in lines)
    return "\n".join(
        [
            f"{MARK} Mean and standard deviation over {repeats}. Needs booktabs.",
            rf"\begin{{tabular}}{{{'l' * len(keys)}{'r' * len(COLUMNS)}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
            "\\end{tabular}\n",
        ]
    )


def _spread(values: pd.Series) -> str:
    if values.hasnans:
        return "--"
    return f"${values.mean():z.3f}" + (rf" \pm {values.std():.3f}$" if len(values) > 1 else "$")


def _text(content: str) -> str:
    def safe(match: re.Match[str]) -> str:
        if match[0] in COMMANDS:
            return f"\\{COMMANDS[match[0]]}{{}}"
        return f"{{{match[0]}}}" if match[0] in "[*" else f"\\{match[0]}"

    return re.sub(r"[\\~^<>|&%$#_{}\[*]", safe, spelled(content))
