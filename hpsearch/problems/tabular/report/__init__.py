"""The report of a search on a table."""
