"""Check where a command is to write."""

from pathlib import Path

from ..files import check_writable


def check_output(path: Path, *inputs: str) -> None:
    """Before the work, and not after it."""
    check_writable(path)
    for other in map(Path, inputs):
        if path.exists() and other.exists() and path.samefile(other):
            raise ValueError(
                f"--out would overwrite {other}, which is an input: give another name."
            )


def prepare_folder(folder: Path) -> None:
    if folder.is_file():
        raise ValueError(f"--pictures must be a folder, but {folder} is a file.")
    folder.mkdir(parents=True, exist_ok=True)
    check_writable(folder / "trees.dot")
