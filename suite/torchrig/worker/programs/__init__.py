"""Run a user's command in a copy of their folder, and say what it printed, wrote and cost."""
