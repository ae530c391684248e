"""Who asked what, having heard what, and what was decided. All of it is derived from the log."""
