"""Scheduling and processes."""
