"""Which recorded step answers a live request, and if none does, why not."""
