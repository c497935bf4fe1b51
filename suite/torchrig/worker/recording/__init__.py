"""What a case gives, changes and warns of in its first calls, for the host to compare."""
