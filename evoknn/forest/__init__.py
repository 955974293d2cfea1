"""Forests: several distances, each on its own view of the table, and their weighted mean."""

__all__: list[str] = []
