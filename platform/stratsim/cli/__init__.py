"""The stratsim command."""
