"""What a long-running proxy decides: who is calling, where they may go, and what they may do."""
