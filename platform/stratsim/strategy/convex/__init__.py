"""Exact best responses to linear scores: branch and bound over convex quadratic programs."""
