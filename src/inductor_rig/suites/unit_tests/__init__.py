"""Unit tests: a user's pytest and unittest files, and those of Inductor and Triton."""
