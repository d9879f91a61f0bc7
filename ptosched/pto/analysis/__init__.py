"""What passes can tell of integers, pointers and dependences before the run. Not for checkers."""
