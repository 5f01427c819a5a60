"""Runs, sweeps, rounds, design and orientation: the only place that joins the other packages."""
