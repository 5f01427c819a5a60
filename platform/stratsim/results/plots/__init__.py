"""Figures of stored results. Shape, hatching and words carry the meaning; colour only repeats it."""
