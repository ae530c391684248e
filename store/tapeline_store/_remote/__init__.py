"""Runs in object storage. docs/formats.md describes the layout."""
