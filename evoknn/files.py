"""Write files so that a crash or a full disk loses nothing, and so that damage shows."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any
from uuid import uuid4


def check_writable(path: Path) -> None:
    """For use before long work."""
    folder = path.resolve().parent
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder, so give a file's name.")
    if path.exists() and not path.is_file():
        return  # a pipe or a device
    if not folder.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: it or its folder is not writable.")


def write_atomically(path: Path, text: str, encoding: str = "utf-8") -> None:
    """Replace the file's text wholly or not at all. Any `OSError` names `path`."""
    try:
        _write(path, text, encoding)
    except OSError as error:  # it names no file, or the temporary one
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def _write(path: Path, text: str, encoding: str) -> None:
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        path.write_text(text, encoding, "backslashreplace", newline="")
        return
    path = path.resolve()  # a link stays a link
    draft = path.with_name(f"{uuid4().hex}.tmp")
    try:
        with draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
            if path.exists():  # a model's rows may be private
                draft.chmod(path.stat().st_mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def digest_of(data: Any) -> str:
    """A digest of JSON data that outlives reformatting and reordering."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
