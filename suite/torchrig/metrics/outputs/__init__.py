"""Whether two arms compute the same. `comparison` has the steps of docs/explanation/outputs.md."""
