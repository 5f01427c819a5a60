"""Rounds: agents respond, the rule is retrained on what was seen, and it is published again."""
