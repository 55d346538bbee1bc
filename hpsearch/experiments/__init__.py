"""Small experiments that show why a network learns or does not."""
