"""Gates, comparisons and trends: pure functions over results."""
