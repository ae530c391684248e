"""What the tests share: a mock provider on loopback, a way to run the command, and hand-built runs."""
