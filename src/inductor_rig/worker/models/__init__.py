"""The jobs that run a model."""
