"""The files of Intel's nightly workflow."""
