"""Statistics and conclusions computed from stored trials. No plotting."""
