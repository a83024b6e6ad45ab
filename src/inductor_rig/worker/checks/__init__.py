"""Questions about a stack or a GPU."""
