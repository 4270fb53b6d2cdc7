"""Every example in the manual runs, and its generated parts are current."""

import os
import re
import runpy
import shlex
from pathlib import Path

import pytest
from test_chain import funded
from web3 import Web3

from ld50.cli.app import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"```(python|sh|toml|yaml)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_examples_run(page, cli, request, monkeypatch):
    names = {}
    for language, code in EXAMPLE.findall(page.read_text("utf-8")):
        if "ld50 fetch" in code:
            monkeypatch.setenv("LD50_DATA", str(request.getfixturevalue("shared")))
        if "ledger anchor" in code:
            rpc = os.environ.get("ANVIL") or pytest.skip("no anvil node: .ci/run starts one")
            monkeypatch.setenv("LD50_RPC", rpc)
            monkeypatch.setenv("LD50_CHAIN_KEY", funded(Web3(Web3.HTTPProvider(rpc))).key.hex())
        if language == "python":
            exec(code, names)
        elif language == "toml":
            Path(code.split()[1]).write_text(code)
        else:
            for line in re.findall(r"^(?: +run: )?ld50 (.*)", code, re.MULTILINE):
                words = shlex.split(os.path.expandvars(line), comments=True)
                assert run(words) == ("# exits 1" in line), line


def test_links_lead_somewhere():
    for page in PAGES:
        for target, part in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")
        ):
            path = page.parent / (target or page.name)
            assert path.exists(), (page, target)
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE) if part else []
            slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert not part or part in slugs, (page, target, part)


def test_the_generated_parts_are_current():
    current = runpy.run_path(ROOT / "docs/generate.py")["current"]
    for page in PAGES:
        text = page.read_text("utf-8")
        assert current(text) == text, "Run: python docs/generate.py"
