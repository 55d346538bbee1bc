"""The problem that evaluates the user's objective function or command."""
