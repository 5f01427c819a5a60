"""Causal graphs and Bayesian networks, in the files that people keep them in."""
