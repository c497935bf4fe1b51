"""What each command does with its options: the stages in order, and what is printed."""
