"""A user's pytest tests: listed and run by pytest in a process of its own, or timed in a child."""
