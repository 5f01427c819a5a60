"""A user's table: reading it, filling its gaps, and finding what is suspicious in it."""
