"""From plans to jobs."""
