"""What is taken out of traffic before it is hashed or written."""
