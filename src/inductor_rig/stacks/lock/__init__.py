"""Resolving every ref and version that a stack leaves open."""
