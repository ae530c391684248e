"""The viewer: one page, served on loopback or written as a file."""
