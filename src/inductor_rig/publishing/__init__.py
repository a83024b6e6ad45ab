"""Runs in the formats of outside dashboards, and the places that they are sent to."""
