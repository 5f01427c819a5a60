"""Sealed worlds, the paper's two oracles and individual improvement."""
