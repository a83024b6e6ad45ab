"""The next step of a search, from what it has measured."""
