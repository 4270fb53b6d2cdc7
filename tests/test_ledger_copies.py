"""`verify` accounts for every line of a copy."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ld50


@pytest.fixture
def signed_lines(ledger):
    """The lines of the one batch of the ledger `M`."""
    table = ld50.synthetic_traffic(40)[["duration", "packets", "party", "label", "service"]]
    table = table.assign(is_new=table["packets"] % 2 == 0)[["is_new", *table]]
    table.loc[::7, "party"] = 'Smith, "Jr"'
    table.to_csv("t.csv", index=False)
    ld50.Ledger.init("M", "north.key").add("t.csv", "north.key")
    return Path("t.csv").read_text().splitlines()


def is_intact(text):
    Path("copy.csv").write_bytes(text.encode())
    try:
        return bool(ld50.Ledger("M").verify("copy.csv"))
    except ld50.Ld50Error:
        return False


def test_inserted_lines_are_never_intact(cli, signed_lines):
    header, *rows = signed_lines
    unclosed_line = ',"'.join(rows[-1].rsplit(",", 1))
    for lines in (
        [header, *rows, *["#x,1"] * 100],
        [header, *rows, *[f"#{rows[1]}"] * 100],
        [header, *rows[:-1], unclosed_line, *[rows[1]] * 100],
        [*["True,1,2"] * 100, header, *rows],
        [*[rows[1]] * 100, header, *rows],
        [header, *rows, ",,,,,"],
        [header, *rows, header],
        rows,
    ):
        Path("copy.csv").write_text("\n".join(lines) + "\n")
        status, output, _ = cli("ledger verify M copy.csv")
        assert status in (1, 2)
        assert "Intact" not in output


def test_lines_that_were_skipped_when_signing_are_signed(ledger, signed_lines):
    header, *rows = signed_lines
    lines = ["Weekly export", header.replace(",", ", "), *rows, "# end", ",,,,,"]
    Path("t.csv").write_text("\n".join(lines) + "\n")
    (new_ledger := ld50.Ledger.init("N", "north.key")).add("t.csv", "north.key")
    assert new_ledger.verify("t.csv")
    new_ledger.export("export.csv")
    assert new_ledger.verify("export.csv")
    Path("t.csv").write_text("\n".join([*lines, "# more"]) + "\n")
    assert "2 comment lines that no party signed" in new_ledger.verify("t.csv").headline


def read_with_pandas(text):
    """Return the columns and the sorted rows, or None if pandas refuses the text."""
    try:
        frame = pd.read_csv(io.StringIO(text))
    except ValueError:
        return None
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return list(frame), sorted(rows, key=lambda row: [str(v).removesuffix(".0") for v in row])


FRAGMENTS = [
    *"#%\",;' \t\r\n0.-+eE_",
    "\r\n",
    '""',
    ' "',
    "\xa0",
    "\x1a",
    "\ufeff",
    "\0",
    "NA",
    "\\",
]
LINES = ["", " ", "\t", "#", "# a,b", "%", ",", ",,,,,", "NA,NA,NA,NA,NA,NA", '""', "Title", "\x1a"]


def mutate_text(lines, rng):
    lines = list(lines)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        index = rng.choice([0, len(lines) - 1, rng.integers(len(lines))], p=[0.15, 0.15, 0.7])
        line, action = lines[index], rng.integers(6)
        boundaries = [
            0,
            len(line),
            *(i + j for i, c in enumerate(line) if c == "," for j in (0, 1)),
        ]
        offset = rng.choice(boundaries) if rng.random() < 0.7 else rng.integers(len(line) + 1)
        if action <= 1:
            lines[index] = line[:offset] + FRAGMENTS[rng.integers(len(FRAGMENTS))] + line[offset:]
        elif action == 2:
            lines[index] = line[:offset] + line[offset + 1 :]
        elif action == 3:
            lines.insert(index + rng.integers(2), rng.choice([*LINES, lines[0], line[:offset]]))
        elif action == 4:
            lines[index] = rng.choice([line.upper(), line.replace("True", "1"), line[:offset]])
        else:
            lines.insert(index, lines.pop(rng.integers(len(lines))))
    return "\n".join(lines) + rng.choice(["\n", ""])


@pytest.mark.parametrize("seed", range(3))
def test_a_change_that_pandas_sees_is_never_intact(signed_lines, seed):
    rng, expected = np.random.default_rng(seed), read_with_pandas("\n".join(signed_lines))
    intact_count = 0
    for _ in range(250):
        if is_intact(text := mutate_text(signed_lines, rng)):
            assert read_with_pandas(text) == expected, set(text.split("\n")) ^ set(signed_lines)
            intact_count += 1
    assert 20 < intact_count < 150


def test_lines_of_tabs_and_zeek_directives_are_accounted_for(ledger):
    rows = [f"{n}\t{n % 3}\t{'ab'[n % 2]}" for n in range(30)]
    zeek = ["#separator \\x09", "#unset_field\t-", "#fields\tx\ty\tlabel", *rows, "#close\t2026"]
    Path("t.log").write_text("\n".join(zeek) + "\n")
    ld50.Ledger.init("M", "north.key").add("t.log", "north.key")
    plain = ["x\ty\tlabel", *rows]
    assert [is_intact("\n".join(lines)) for lines in (zeek, plain)] == [True, True]
    for lines in (
        [*plain, "\t"],
        ["\t", *plain],
        [*zeek, "#path\t1\ta"],
        [*zeek, "#fields\ty\tx\tlabel"],
        [line.replace("\t-", "\t0") for line in zeek],
    ):
        assert not is_intact("\n".join(lines) + "\n")


@pytest.mark.parametrize("name", ["license_plates.csv", "_extra.csv", "more.json"])
def test_an_unread_table_in_the_directory_of_a_copy_is_a_finding(signed_lines, name):
    Path("copy").mkdir()
    Path("copy/README.md").write_text("Weekly rows")
    Path("copy/t.csv").write_text("\n".join(signed_lines))
    assert ld50.Ledger("M").verify("copy")
    Path("copy", name).write_text("\n".join(signed_lines[:3]))
    assert not ld50.Ledger("M").verify("copy")


def test_the_frame_of_a_signed_file_is_intact(ledger):
    Path("t.csv").write_text(",x, y, y\n0,1,2,3\n,,,\n1,4,5,6\n")
    (new_ledger := ld50.Ledger.init("M", "north.key")).add("t.csv", "north.key", on_warning=len)
    assert new_ledger.verify(pd.read_csv("t.csv"))
