"""The jobs that run a Triton kernel."""
