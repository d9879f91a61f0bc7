"""The passes, a folder for each subject. Each decides, asks for a rewrite, and has it checked."""
