"""What the tasks print."""
