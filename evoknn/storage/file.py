"""The envelope of a model file: its format, its version and its digest."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

from .. import __version__
from ..files import check_writable, digest_of, write_atomically
from .models import read_model, write_model

FORMAT, VERSION = "evoknn model", 1


class ModelFileError(ValueError):
    """A file that is no model, is damaged, or is from a newer evoknn."""


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted model as JSON. The file holds the training rows, which may be private."""
    check_writable(Path(path))
    content = write_model(model)
    header = {"format": FORMAT, "version": VERSION, "evoknn": __version__}
    write_atomically(
        Path(path), _layout(header | {"sha256": digest_of(content), "model": content}) + "\n"
    )


def load(path: str | PathLike[str]) -> Any:
    """The model that `save` wrote. A bad file raises `ModelFileError`."""
    if not Path(path).exists():
        raise FileNotFoundError(f"There is no model file {str(path)!r}.")
    try:
        file = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ModelFileError(f"{path} is not a model file, or is damaged: {error}.") from None
    if not isinstance(file, dict) or file.get("format") != FORMAT:
        raise ModelFileError(f"{path} is not a model file: save, or fit --out, makes one.")
    if isinstance(version := file.get("version"), int) and version > VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, newer than this evoknn's {VERSION}: "
            "upgrade evoknn."
        )
    if version != VERSION or file.get("sha256") != digest_of(file.get("model")):
        raise ModelFileError(f"{path} is damaged: it has changed since it was written.")
    try:
        model = read_model(file["model"])
        model.predict(model._stored_table()[:1])  # parts that do not fit together show here
    except Exception as error:  # whatever is wrong inside, the cause is the file
        raise ModelFileError(f"{path} is damaged: {type(error).__name__}: {error}") from error
    return model


def _layout(value: Any, indent: str = "\n") -> str:
    """JSON with a line for each entry or row, and not for each number."""
    inner = indent + " "
    if isinstance(value, dict) and any(isinstance(part, dict | list) for part in value.values()):
        parts = (f"{_layout(key)}: {_layout(part, inner)}" for key, part in value.items())
        return "{" + inner + f",{inner}".join(parts) + indent + "}"
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        return "[" + inner + f",{inner}".join(_layout(part, inner) for part in value) + indent + "]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
