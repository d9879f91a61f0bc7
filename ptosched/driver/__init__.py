"""Running the passes that the options ask for, over one input or many."""
