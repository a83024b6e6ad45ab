"""Installing a locked stack into a virtual environment."""
