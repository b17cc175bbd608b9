"""Settings, and how flags, variables and the file make them."""
