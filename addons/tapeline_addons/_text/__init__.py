"""Finding and changing values inside bodies, without disturbing the bytes around them."""
