"""Files derived from a run. Each can be made again from the journal."""
