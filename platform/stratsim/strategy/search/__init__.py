"""The general search: best responses to any score under any cost, for many agents at a time."""
