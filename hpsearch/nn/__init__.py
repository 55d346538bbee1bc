"""The neural network and its training. NumPy only."""
