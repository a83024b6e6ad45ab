"""The options that several tasks share."""
