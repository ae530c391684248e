"""The replaying proxy. It holds no code that can open a connection."""
