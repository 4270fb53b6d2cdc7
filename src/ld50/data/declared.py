"""Text formats that declare their columns above the rows: Zeek logs and ARFF."""

import re

from ld50.data.dialect import Dialect
from ld50.errors import DataError

ATTRIBUTE = re.compile(r"""\s*@attribute\s+('(?:\\.|[^'])*'|"[^"]*"|[^\s{]+)""", re.IGNORECASE)
ZEEK_DIRECTIVE = r"#(separator|set_separator|(empty|unset)_field|path|open|close|fields|types)\s"
ARFF_DIRECTIVE = r"(?i)\s*@(relation|attribute|data)\b"


def declared_dialect(lines: list[str], name: str) -> Dialect | None:
    first = next((line.strip().lower() for line in lines if line.strip()[:1] not in ("", "%")), "")
    if first.startswith("#separator"):
        return _zeek(lines, name)
    return _arff(lines, name) if first.startswith("@relation") else None


def _zeek(lines: list[str], name: str) -> Dialect:
    """IoT-23 joins its last three fields by spaces, where Zeek has tabs."""
    fields = next((line for line in lines if line.startswith("#fields")), None)
    if fields is None:
        raise DataError(f"{name} starts like a Zeek log, but has no #fields line.")
    names = fields.split()[1:]
    skip = next((i for i, line in enumerate(lines) if not line.startswith("#")), len(lines))
    repairs = ((rb"   ", b"\t"),) if "   " in fields else ()
    return Dialect(
        "\t",
        len(names),
        names,
        skip,
        quote=None,
        repairs=repairs,
        comment="#",
        directive=ZEEK_DIRECTIVE,
    )


def _arff(lines: list[str], name: str) -> Dialect:
    start = next((i for i, line in enumerate(lines) if line.strip().lower() == "@data"), None)
    if start is None:
        raise DataError(f"{name} starts like an ARFF file, but has no @data line near its top.")
    names = [match[1].strip("'\"") for line in lines[:start] if (match := ATTRIBUTE.match(line))]
    rows = "".join(line for line in lines[start + 1 :] if not line.startswith("%"))
    if rows.lstrip().startswith("{"):
        raise DataError(f"{name} is a sparse ARFF file. Save it as a dense one, or as CSV.")
    quote = '"' if rows.count('"') > rows.count("'") else "'"
    repairs = ((rb"\\" + quote.encode(), 2 * quote.encode()),)
    return Dialect(
        ",",
        len(names),
        names,
        start + 1,
        quote=quote,
        repairs=repairs,
        comment="%",
        directive=ARFF_DIRECTIVE,
    )
