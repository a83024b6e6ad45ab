"""The harnesses that run models."""
