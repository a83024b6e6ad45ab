"""One module for each GPU vendor."""
