def fuse() -> None:
    """Fuse a file or a pipe of reports."""
