"""From a verdict to its cause: reproduce, bisect, explain, and a script for a bug report."""
