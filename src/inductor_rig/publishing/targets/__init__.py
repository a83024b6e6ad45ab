"""Where it is sent."""
