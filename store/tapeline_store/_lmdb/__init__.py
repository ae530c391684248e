"""The working store. docs/formats.md describes its tables."""
