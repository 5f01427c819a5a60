"""Tree ensembles, and the exact search for best responses to them."""
