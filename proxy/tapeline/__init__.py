"""Tapeline: what runs. The `tapeline` command is the interface; every module here is private."""

__version__ = "0.1.0"
__all__ = ["__version__"]
