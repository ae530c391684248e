"""Starts the program, with the variables and the trust that send its traffic to us."""
