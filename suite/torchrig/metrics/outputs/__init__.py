"""Whether two arms compute the same. `comparison` has the steps, and docs/outputs.md the method."""
