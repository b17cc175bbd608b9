"""The web console and its JSON API. The pages are rendered from what the API's functions return."""
