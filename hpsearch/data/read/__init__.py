"""Readers that convert a file, DataFrame or array to a `Table`."""
