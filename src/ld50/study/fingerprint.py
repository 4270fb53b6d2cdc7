"""Digests of everything that can change a trial's result, so that no stale trial is reused."""

import ast
import dis
import hashlib
import importlib.metadata
import importlib.util
import io
import os
import site
import sys
import sysconfig
import types
import uuid
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle

from ld50.component import Component
from ld50.files import checksum

PACKAGE = Path(__file__).parents[1]
LIBRARIES = (
    "numpy",
    "scipy",
    "pandas",
    "pyarrow",
    "scikit-learn",
    "xgboost",
    "lightgbm",
    "jax",
    "optax",
)
INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@cache
def versions() -> dict[str, str]:
    found = {"python": sys.version.split()[0]}
    for name in LIBRARIES:
        for distribution in importlib.metadata.distributions(name=name):
            found.setdefault(name, distribution.version)
    return found


@cache
def own_code() -> str:
    """ld50's source, less the parts that only present results."""
    files = sorted(p for p in PACKAGE.rglob("*.py") if p.parent.name not in ("cli", "report"))
    return digest(versions(), [path.read_bytes() for path in files])


def fingerprint(thing: object, tracks_environment: bool = False) -> str:
    """Its settings and, for the user's objects, their code and all that it reaches.

    What cannot be described gets a new fingerprint each time, and so is never reused.

    `tracks_environment` adds the files and environment variables that user code names.
    """
    stream = io.BytesIO()
    describer = _Describer(stream)
    try:
        describer.dump(thing)
    except Exception:
        return uuid.uuid4().hex
    sources: dict[str, bytes] = {}
    for module in describer.modules:
        _collect(module, sources)
    foreign = {name.partition(".")[0] for name in describer.modules} - {"ld50", "builtins"}
    parts: list[object] = [
        stream.getvalue(),
        sorted(sources.items()),
        _installed() if foreign else None,
    ]
    if tracks_environment and foreign:
        user_sources = [source for name, source in sources.items() if _is_users(name)]
        parts += _describe_environment(describer.strings, user_sources)
    return digest(*parts)


def _describe_environment(strings: set[str], sources: list[bytes]) -> list[object]:
    """Describe each variable and file that `strings`, or a literal of `sources`, names."""
    nodes = (node for source in sources for node in ast.walk(ast.parse(source)))
    strings = strings | {
        n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)
    }
    variables = {name: os.environ[name] for name in sorted(strings) if name in os.environ}
    paths = (Path(text) for text in sorted({*strings, *variables.values()}))
    return [*variables.items(), *(checksum(path) for path in paths if path.is_file())]


@cache
def _installed() -> list[str]:
    """Every installed library and its version, which the name of its folder holds."""
    folders = [Path(folder) for folder in sys.path if folder]
    return sorted({path.name for folder in folders for path in folder.glob("*.dist-info")})


def _is_users(module: str | None) -> bool:
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    if file is None:
        return module == "__main__" or module not in sys.modules
    return module == "__main__" or not file.startswith((*INSTALLED, str(PACKAGE)))


def _collect(module: str, sources: dict[str, bytes], imported: bool = False) -> None:
    """The source of a module, and of the user's modules that it imports, even inside functions."""
    if module in sources or module.partition(".")[0] in ("__main__", "ld50", ""):
        return
    try:
        top = importlib.util.find_spec(module.partition(".")[0])
        installed = top is not None and (top.origin or "").startswith(INSTALLED)
        spec = None if top is None or (installed and imported) else importlib.util.find_spec(module)
    except ImportError, ValueError:  # a name imported from a module, and not a module
        return
    if spec is None or not (spec.origin or "").endswith(".py"):
        return
    sources[module] = Path(spec.origin or "").read_bytes()
    for node in () if installed else ast.walk(ast.parse(sources[module])):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (node.module or "")
            base = importlib.util.resolve_name(base, spec.parent or "__main__")
            names = [base, *(f"{base}.{alias.name}" for alias in node.names)]
        for name in names:
            _collect(name, sources, imported=True)


def _names(code: types.CodeType) -> list[str]:
    inner = [_names(const) for const in code.co_consts if isinstance(const, types.CodeType)]
    return sorted(set(code.co_names).union(*inner))


class _Describer(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes the user's functions and classes by content. The bytes are hashed, never loaded."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.modules: set[str] = set()
        self.strings: set[str] = set()

    def persistent_id(self, thing: Any) -> str | None:
        if isinstance(thing, str | Path):
            self.strings.add(str(thing))
        if type(thing) in (set, frozenset):  # their order changes between runs
            return repr(sorted(map(repr, thing)))
        return thing if type(thing) is str else None  # equal strings may or may not be one object

    def reducer_override(self, thing: Any) -> Any:
        parts: Any
        if isinstance(thing, Component):
            parts = [type(thing), *thing]
        elif isinstance(thing, types.ModuleType):
            self.modules.add(thing.__name__)
            parts = [thing.__name__]
        elif isinstance(thing, types.CodeType):
            steps = dis.get_instructions(thing)
            self.modules.update(step.argval for step in steps if step.opname == "IMPORT_NAME")
            parts = [thing.co_code, thing.co_consts, thing.co_names]
        elif isinstance(thing, type | types.FunctionType):
            self.modules.add(thing.__module__ or "builtins")
            if not _is_users(thing.__module__):
                return super().reducer_override(thing)
            parts = self._contents(thing)
        else:
            return NotImplemented
        return list, (), None, iter(parts)

    def _contents(self, thing: Any) -> list[Any]:
        if isinstance(thing, type):
            hidden = ("__dict__", "__weakref__", "_abc_impl", "__slotnames__", "__firstlineno__")
            members = [
                (key, value)
                for key, value in vars(thing).items()
                if key not in hidden
                and not key.startswith(("__pydantic", "__dataclass", "set_fit_", "set_score_"))
            ]
            return [thing.__bases__, members]
        names = _names(thing.__code__)
        used = [(name, thing.__globals__[name]) for name in names if name in thing.__globals__]
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells, used]
