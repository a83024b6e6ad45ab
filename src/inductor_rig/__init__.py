"""Validate PyTorch Inductor and Triton stacks on every GPU at once."""

__version__ = "0.3.0"
