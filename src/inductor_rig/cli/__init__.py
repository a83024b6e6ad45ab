"""Invoke tasks, Nox sessions and terminal output: parse, call, print."""
