"""Rules, actions, costs and the solvers that find best responses."""
