"""What PTO ops read, write and mean. Passes and checkers share this, and nothing else."""
