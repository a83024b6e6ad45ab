"""The time of a compiled step by kernel, taken after the timed steps."""
