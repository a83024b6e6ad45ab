"""Checking that a machine can build stacks and run jobs, with a remedy for each fault."""
