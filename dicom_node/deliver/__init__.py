"""From a stored result to each destination."""
