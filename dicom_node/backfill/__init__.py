"""Past studies: find them in the PACS, and fetch them behind the live ones."""
