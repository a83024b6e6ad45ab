"""Stack files, locking, source builds and environments."""
