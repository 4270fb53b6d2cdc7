import ast
import subprocess
import sys
from pathlib import Path

import ld50

PACKAGE = Path(ld50.__file__).parent
LAYERS = [
    "data",
    "ledger",
    "models",
    "attacks",
    "detection",
    "defenses",
    "study",
    "report",
    "api",
    "papers",
    "cli",
]


def test_a_folder_imports_only_from_those_above_it():
    for path in PACKAGE.rglob("*.py"):
        if path.name in ("__init__.py", "__main__.py"):
            continue
        folder = path.relative_to(PACKAGE).parts[0]
        rank = LAYERS.index(folder) if path.parent != PACKAGE else -1
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("ld50."):
                layer = node.module.split(".")[1]
                assert layer not in LAYERS or LAYERS.index(layer) <= rank, (path, node.module)


def test_only_the_command_line_prints():
    for path in PACKAGE.rglob("*.py"):
        names = {n.id for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.Name)}
        assert "print" not in names or path.parent.name == "cli", path


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_help_loads_no_numerical_library():
    assert not {"numpy", "pandas"} & loaded_by("from ld50.cli.app import run; run(['--help'])")


def test_logistic_needs_no_scikit_learn():
    code = "import ld50; ld50.assess(ld50.synthetic_traffic(300), models='logistic', doses='5%')"
    assert not {"sklearn", "xgboost"} & loaded_by(code)


def test_every_public_name_resolves():
    assert all(getattr(ld50, name) for name in ld50.__all__)
