"""Open what earlier releases saved. All that only their files need is here, and must not change."""

__all__: list[str] = []
