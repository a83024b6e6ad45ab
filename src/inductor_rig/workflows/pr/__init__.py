"""A pull request's head against its merge base."""
