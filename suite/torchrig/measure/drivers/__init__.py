"""How a case is visited in one round. `steps` does so for a step that is timed in blocks."""
