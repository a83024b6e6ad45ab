"""Finding where a failure comes from, and writing scripts that show it without this tool."""
