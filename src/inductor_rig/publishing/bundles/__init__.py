"""A run with all that it takes to repeat it on another host, as one zip file."""
