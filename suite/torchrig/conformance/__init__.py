"""What two arms compute differently: awkward samples, their judgement, and small examples."""
