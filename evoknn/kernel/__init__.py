"""The kernel rule: each stored row adds its coefficient, times `exp(-distance / width)`."""

__all__: list[str] = []
