"""Finding the commit that broke or slowed a job."""
