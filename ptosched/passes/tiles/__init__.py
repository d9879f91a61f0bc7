"""--sched=on for tile kernels."""
