"""Tapeline: what is decided, with no I/O. Every module here is private."""

__all__: list[str] = []
