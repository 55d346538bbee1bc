"""Type inference: converts a table to typed feature columns and a target."""
