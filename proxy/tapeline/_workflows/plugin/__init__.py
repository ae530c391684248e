"""Tapeline's side of the pytest plugin, which may run on another Python and so can import none of this."""
