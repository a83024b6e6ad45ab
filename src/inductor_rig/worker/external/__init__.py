"""The jobs that run an outside program."""
