"""Tables from files, and the data sets known by name."""

from .tables import read_table

__all__ = ["read_table"]
