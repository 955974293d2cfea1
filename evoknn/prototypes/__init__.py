"""A whole model on one page: a formula and a few typical cases. Nothing here is public."""

__all__: list[str] = []
