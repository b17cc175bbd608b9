"""One image's analysis, and the worker processes that run it."""
