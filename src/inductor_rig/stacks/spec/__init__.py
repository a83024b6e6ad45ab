"""Reading and validating stack files."""
