"""The network on a table: the search problem, and the model that a search produces."""
