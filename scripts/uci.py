"""Find UCI's files for the scripts that reproduce the papers."""

import argparse
import sys
from pathlib import Path

from sklearn.datasets import fetch_file

_ARCHIVE = "https://archive.ics.uci.edu/ml/machine-learning-databases"
_FOLDERS = {"monks": "monks-problems", "ann": "thyroid-disease", "wine": "wine", "iris": "iris"}


def add_source_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR", help="a folder with UCI's files, instead of a download")
    add("--cache", type=Path, default=Path.home() / ".cache" / "evoknn", help="for downloads")
    add("--url", default=_ARCHIVE, help="UCI's archive, or a mirror of it")


def locate(name: str, options: argparse.Namespace) -> Path:
    """One file: under --data if that is given, or else downloaded to the cache."""
    if options.data is not None:
        for folder in options.data, options.data / "uci":
            if (path := Path(folder, name)).is_file():
                return path
        sys.exit(f"There is no {name} in {options.data}: give its folder with --data.")
    url = f"{options.url}/{_FOLDERS[Path(name).stem.split('-')[0]]}/{name}"
    try:
        options.cache.mkdir(parents=True, exist_ok=True)
        return Path(fetch_file(url, options.cache, name))
    except OSError as error:
        sys.exit(f"Cannot download {url} ({error}): give a folder of UCI's files with --data.")
