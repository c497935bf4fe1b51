"""What is judged: a module for each metric, and the registry that everything else loops over."""
