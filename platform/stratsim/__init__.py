"""Simulate how people adapt to a published decision rule."""
