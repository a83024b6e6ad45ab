"""What each runner is told about its job."""
