"""The order in which answers reach the client."""
