"""From a connection to a stored image with a job."""
