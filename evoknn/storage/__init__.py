"""Model files: versioned JSON, which loads without running any code."""

from .file import ModelFileError, load, save

__all__ = ["ModelFileError", "load", "save"]
