"""Proposing and scheduling the trials of any `Problem`. It uses no process, file or network."""
