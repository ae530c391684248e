"""Runs that differ from their recording on purpose: other orders, other answers, live models."""
