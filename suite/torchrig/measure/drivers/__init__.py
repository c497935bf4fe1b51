"""How a case is visited in one round. `steps` times it in blocks, and `checks` only compares it."""
