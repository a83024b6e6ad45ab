"""A history as its owner sees it: night by night, and where it stands now."""
