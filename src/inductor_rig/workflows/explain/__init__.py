"""From a red job to the stage, the kernel and a reproducer."""
