"""The `evoknn` command."""

from .app import main

__all__ = ["main"]
