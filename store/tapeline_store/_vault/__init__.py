"""The originals of masked values. docs/security.md describes the files."""
