"""Tapeline: what is kept. Every module here is private."""

__all__: list[str] = []
