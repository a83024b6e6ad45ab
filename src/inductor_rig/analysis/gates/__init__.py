"""Judging a run by its rules."""
