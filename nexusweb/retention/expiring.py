def apply_retention() -> None:
    pass
