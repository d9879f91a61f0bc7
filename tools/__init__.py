"""Scripts for those who work on ptosched."""
