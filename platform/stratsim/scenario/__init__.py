"""The scenario format and its errors."""
