"""Rewrite the parts of the manual that come from the code. Usage: python docs/generate.py"""

import inspect
import re
from pathlib import Path

import ld50
from ld50.attacks.registry import ATTACKS, DEFAULT_ATTACKS
from ld50.defenses.registry import DEFENSES
from ld50.models.registry import DEFAULT_MODELS, MODELS

CALLED = ("Ledger", "Estimator", "DefendedClassifier")
ELSEWHERE = ("Aim", "Attacker", "Defender", "Estimator", "Poison")
INTERNAL = ("training_rows", "views")
MARKED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def prose(thing):
    text = (thing.__doc__ or "").replace("|", "\\|")
    return " ".join(text.split())


def components(kinds, defaults):
    lines = ["| name | what it does | settings, with defaults |", "| --- | --- | --- |"]
    for name, kind in kinds.items():
        fields = {k: f.default for k, f in kind.model_fields.items() if k != "class_weight"}
        spelled = {
            k: "-".join(map(str, v)) if isinstance(v, tuple) else v for k, v in fields.items()
        }
        settings = [f"`{k}`" if v is None else f"`{k}={v}`" for k, v in spelled.items()]
        settings += ["the library's"] * (kind.model_config.get("extra") == "allow")
        lines.append(
            f"| `{name}`{' *' * (name in defaults)} | {prose(kind)} | {', '.join(settings)} |"
        )
    return lines


def threats():
    lines = ["| attack | goal | must know | must be able to | NIST | ATLAS |", "| --- " * 6 + "|"]
    for name, kind in ATTACKS.items():
        threat = kind.threat.as_text()
        cells = (threat[key] for key in ("goal", "knowledge", "capability", "nist", "atlas"))
        lines.append(f"| `{name}` | {' | '.join(cells)} |")
    return lines


def call(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    bare = [
        p.replace(
            annotation=p.empty,
            default=... if callable(p.default) and p.default is not p.empty else p.default,
        )
        for p in parameters
    ]
    return f"`{name}{inspect.Signature(bare)}`".replace("Ellipsis", "...")


def members(kind):
    for key in vars(kind):
        member = getattr(kind, key)
        public = not key.startswith(("_", "set_")) and key not in INTERNAL
        if (
            public
            and (inspect.isfunction(member) or isinstance(member, property))
            and member.__doc__
        ):
            yield f"- {call(key, member) if callable(member) else f'`{key}`'}: {prose(member)}"


def api():
    things = {name: getattr(ld50, name) for name in ld50.__all__}
    for name, thing in sorted(things.items(), key=lambda item: inspect.isclass(item[1])):
        yield from (f"## {name}", "")
        if inspect.isfunction(thing) or name in CALLED:
            yield from (call(f"ld50.{name}", thing), "")
        yield from (prose(thing), "")
        if name in ELSEWHERE:
            yield from ("See [Your own components](own-components.md).", "")
        elif inspect.isclass(thing) and (lines := list(members(thing))):
            yield from (*lines, "")


PARTS = {
    "models": lambda: components(MODELS, DEFAULT_MODELS),
    "attacks": lambda: components(ATTACKS, DEFAULT_ATTACKS),
    "defenses": lambda: components(DEFENSES, ()),
    "threats": threats,
    "api": api,
}


def current(text):
    return MARKED.sub(lambda m: m[1] + "\n".join(PARTS[m[2]]()) + "\n" + m[3], text)


if __name__ == "__main__":
    for page in Path(__file__).parent.glob("*.md"):
        page.write_text(current(page.read_text("utf-8")), "utf-8")
