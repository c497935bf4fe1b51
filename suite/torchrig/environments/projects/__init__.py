"""A user's project as a lock of ours. `locking.py` calls the stages in order."""
