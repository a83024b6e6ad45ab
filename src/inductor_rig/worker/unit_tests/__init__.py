"""Collecting and running pytest and unittest files, through the stack's own pytest."""
