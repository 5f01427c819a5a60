"""Expressions, keyed noise and the evaluator that runs them over tiles of agents."""
