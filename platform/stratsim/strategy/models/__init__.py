"""Fitted models and scorecards, read into expressions and tree ensembles."""
