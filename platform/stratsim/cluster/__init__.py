"""Runs units of work in this process or on Ray actors, without knowing what they compute."""
