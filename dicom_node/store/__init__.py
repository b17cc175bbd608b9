"""The record of all work: a database, and a spool for the files."""
