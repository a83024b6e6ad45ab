"""The code that reproducers are assembled from. The search for a reproducer runs it too."""
