"""Read the formats that declare their columns: ARFF, and KEEL's variant of it."""

import re
from pathlib import Path

import arff
import pandas as pd

from ..common import check_distinct
from .sheet import Sheet, as_text, check_size

SIGNATURE = re.compile(r"(?:\s*%[^\n]*\n)*+\s*@relation\b", re.IGNORECASE)
_FLAGS = re.IGNORECASE | re.MULTILINE
_ROLES = re.compile(r"^[ \t]*@(input|output)s?[ \t]+(.*)", _FLAGS)
_ATTRIBUTE = r"""^([ \t]*@attribute)[ \t]+('[^'\n]*'|"[^"\n]*"|[^\s{]+)[ \t]*"""


def read_arff(path: Path, text: str) -> Sheet:
    """The file's table. Its target is KEEL's declared output, or else the last column."""
    text = re.sub(r"\r\n?", "\n", text)
    outputs = [names.strip() for role, names in _ROLES.findall(text) if role.lower() == "output"]
    check_size(path, text.count("\n"), text.lower().count("@attribute"))
    try:
        content = arff.loads(_plain_arff(text))
    except (arff.ArffException, ValueError) as error:
        reason = f"{type(error).__name__} on line {error.line}" if hasattr(error, "line") else error
        raise ValueError(f"{path} is not valid ARFF or KEEL: {reason}.") from None
    names = [name for name, _ in content["attributes"]]
    check_distinct("column", names)
    return Sheet(
        as_text(pd.DataFrame(content["data"], columns=names, dtype=object)),
        categorical=[name for name, kind in content["attributes"] if isinstance(kind, list)],
        target=outputs[0] if outputs and outputs[0] in names else names[-1],
        decimal=".",
    )


def _plain_arff(text: str) -> str:
    """The text without KEEL's roles and ranges, and with dates declared as strings."""
    text = re.sub(_ATTRIBUTE, r"\1 \2 ", _ROLES.sub("", text), flags=_FLAGS)
    # The library would cut the decimals off an "integer".
    text = re.sub(_ATTRIBUTE + r" (?:real|integer)\b.*", r"\1 \2 real", text, flags=_FLAGS)
    text = re.sub(_ATTRIBUTE + r" date\b.*", r"\1 \2 string", text, flags=_FLAGS)
    return text.replace("<null>", "?")
