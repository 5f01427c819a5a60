"""Structural causal models: counterfactuals, tables, fitted mechanisms and graph files."""
