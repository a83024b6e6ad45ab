"""The static site over many nights."""
