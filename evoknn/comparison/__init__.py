"""Cross-validate evoknn's methods beside their usual rivals."""

__all__: list[str] = []
