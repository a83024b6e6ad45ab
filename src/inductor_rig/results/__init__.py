"""Records, the journal, and readers of outside formats."""
