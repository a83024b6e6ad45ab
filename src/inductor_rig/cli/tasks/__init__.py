"""The Invoke tasks."""
