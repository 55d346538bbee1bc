"""Utilities that do not depend on the search."""
