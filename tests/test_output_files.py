"""ld50 replaces only files that it wrote, reads its input once, and survives a full disk."""

import errno
import hashlib
import json
import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pandas as pd
import pytest

import ld50
from ld50.data import sources

SCAN = "scan flows.csv --benign benign --jobs 1 --out o"
ASSESS = "assess flows.csv --benign benign --models logistic --attacks none --out o"
INSPECT = "inspect flows.csv --out o"
POISON = "poison flows.csv --benign benign --attack random --dose 5% --out"


def read_tree(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def test_scan_deletes_only_its_own_tables(cli, flows):
    cli(SCAN)
    for stem in ("cleaned", "removed"):
        shutil.copy(f"o/{stem}.csv", f"o/{stem}.v1.csv")
    flows.to_parquet("flows.parquet")
    assert cli(SCAN.replace("flows.csv", "flows.parquet"))[0] == 0
    names = {path.name for path in Path("o").glob("*ed.*")} - {"asked.csv"}
    assert names == {"cleaned.v1.csv", "removed.v1.csv", "cleaned.parquet", "removed.parquet"}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *((SCAN, name) for name in ("cleaned.csv", "removed.csv", "rows.csv", "report.html")),
        *((ASSESS, name) for name in ("summary.md", "summary.json", "trials.csv", "report.html")),
        (f"{POISON} o/p.csv", "p.csv"),
        (f"{POISON} o/p.csv", "p.csv.manifest.json"),
    ],
)
def test_a_file_that_the_user_replaced_is_not_overwritten(cli, command, name):
    assert cli(command)[0] == cli(command)[0] == 0
    Path("o", name).write_text("mine\n")
    before = read_tree("o")
    status, _, errors = cli(command)
    assert (status, read_tree("o")) == (2, before)
    assert "would be lost" in errors


@pytest.mark.parametrize("first", [SCAN, ASSESS, INSPECT])
def test_commands_do_not_overwrite_each_others_reports(cli, quick, first):
    cli(first)
    before = read_tree("o")
    assert [cli(second)[0] for second in (SCAN, ASSESS, INSPECT) if second != first] == [2, 2]
    if first != ASSESS:
        with pytest.raises(ld50.Ld50Error, match="would be lost"):
            quick().save("o")
    assert read_tree("o") == before


@pytest.mark.parametrize("command", [SCAN, ASSESS, INSPECT])
def test_outputs_of_release_0_2_are_replaced(cli, command):
    cli(command)
    lines = Path("o/report.html").read_text().splitlines()
    Path("o/report.html").write_text("\n".join(x for x in lines if "ld50-command" not in x))
    if command == SCAN:
        summary = json.loads(Path("o/summary.json").read_text())
        del summary["tables"]
        Path("o/summary.json").write_text(json.dumps(summary))
        Path("o/cleaned.csv").write_text("edited")
    assert cli(command)[0] == 0
    assert command != SCAN or Path("o/cleaned.csv.1.bak").read_text() == "edited"


def test_results_describe_the_bytes_that_were_read(cli, quick, flows):
    expected_checksum = hashlib.sha256(Path("flows.csv").read_bytes()).hexdigest()
    scan = ld50.scan("flows.csv", benign="benign")
    poisoned = ld50.poison("flows.csv", benign="benign", attack="random", dose="1%")
    expected = scan.cleaned(), poisoned.to_frame()

    def overwrite_input(*_):
        flows[::-1][:500].to_csv("flows.csv", index=False)

    study = quick("flows.csv", benign="benign", on_progress=overwrite_input)
    assert study.summary.data.files == {"flows.csv": expected_checksum}
    pd.testing.assert_frame_equal(scan.cleaned(), expected[0])
    pd.testing.assert_frame_equal(poisoned.to_frame(), expected[1])


def test_scan_keeps_the_frame_that_it_scanned(flows):
    scan = ld50.scan(flows, benign="benign")
    flows.loc[:, "packets"] = -1
    assert (scan.cleaned()["packets"] > 0).all()


def test_a_large_file_that_changes_between_uses_is_refused(cli, monkeypatch):
    monkeypatch.setattr(sources, "MAX_IN_MEMORY_BYTES", 0)
    (part,), _ = sources.find_parts([Path("flows.csv")])
    Path("flows.csv").write_text("a,b\n")
    with pytest.raises(ld50.Ld50Error, match="changed while"):
        _ = part.file.sha256


def test_formulas_are_text_in_removed_rows_and_exact_in_training_rows(cli, flows):
    flows.assign(note="=1+1", offset=-1.5).to_csv("flows.csv", index=False)
    wrong_label = "benign" if flows["label"][0] != "benign" else "attack"
    ld50.scan("flows.csv", benign="benign", reviewed={0: wrong_label}, out="o")
    for name, expected in (("removed", "'=1+1"), ("cleaned", "=1+1")):
        table = pd.read_csv(f"o/{name}.csv", dtype=str)
        assert (set(table["note"]), set(table["offset"])) == ({expected}, {"-1.5"})


def run_with_faults(monkeypatch, run):
    """Fail each rename of `run()` in turn with a full disk, and yield after each failed run."""
    for failing_index in count():
        calls = count()

        def replace_or_fail(*arguments, real=os.replace, calls=calls, failing_index=failing_index):
            if next(calls) == failing_index:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", replace_or_fail)
            status = run()[0]
        if next(calls) <= failing_index:
            assert failing_index > 0
            return
        yield status


@pytest.mark.parametrize(
    "command",
    [
        f"{POISON} o/p.csv",
        "ledger init o --key north.key",
        "ledger keygen me --out o",
        SCAN,
        ASSESS,
    ],
)
def test_a_rerun_works_after_a_full_disk(cli, ledger, monkeypatch, command):
    for status in run_with_faults(monkeypatch, lambda: cli(command)):
        assert status == 0 or cli(command)[0] == 0
        assert not list(Path("o").rglob(".*"))
        shutil.rmtree("o")


def test_review_answers_survive_a_full_disk(cli, monkeypatch):
    cli(SCAN, "--review", 5)
    sheet = pd.read_csv("o/review.csv")
    sheet.assign(true_label=sheet["label"]).to_csv("o/review.csv", index=False)
    shutil.copytree("o", "start")
    command = f"{SCAN} --review 5 --reviewed o/review.csv --json"
    for _ in run_with_faults(monkeypatch, lambda: cli(command)):
        assert json.loads(cli(command)[1])["review"]["answers"] == 5
        shutil.rmtree("o")
        shutil.copytree("start", "o")


@pytest.mark.skipif(os.name != "posix", reason="needs a file size limit")
def test_a_full_disk_under_a_workbook_gives_one_message(cli):
    code = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)); "
    code += "from ld50.cli.app import main; main()"
    arguments = [sys.executable, "-B", "-c", code, *POISON.split(), "p.xlsx"]
    result = subprocess.run(arguments, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cli(POISON, "p.xlsx")[0] == 0


@pytest.mark.parametrize(
    "command",
    [
        "ledger add M flows.csv --key north.key",
        "ledger init o --key north.key",
        f"{POISON} o/p.csv",
    ],
)
def test_a_rerun_after_a_kill_leaves_no_temporary_directory(cli, ledger, command):
    ld50.Ledger.init("M", "north.key")
    code = "import os; real = os.replace; "
    code += "os.replace = lambda a, b: real(a, b) if os.path.isabs(b) else os._exit(9); "
    code += "from ld50.cli.app import main; main()"
    assert subprocess.run([sys.executable, "-c", code, *command.split()]).returncode == 9
    assert list(Path().rglob(".ld50-tmp-*"))
    assert cli(command)[0] == 0
    assert not list(Path().rglob(".ld50-tmp-*"))
