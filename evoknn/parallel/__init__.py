"""Work on several cores or machines. `evoknn.evolution` exports the public names."""

__all__: list[str] = []
