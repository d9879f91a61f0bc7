"""What each op does on which pipe of which core."""
