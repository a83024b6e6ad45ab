"""Checking one random program, and cutting a failing one down to its cause."""
