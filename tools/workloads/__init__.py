"""Generated inputs of any size, for the benchmark."""
