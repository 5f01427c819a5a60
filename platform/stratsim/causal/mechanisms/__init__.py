"""Mechanisms fitted to a table: their likelihoods, their doubt, and their equations."""
