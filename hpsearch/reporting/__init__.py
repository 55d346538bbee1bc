"""Output of results as console text, CSV, JSON, figures and HTML."""
