"""Finds the rule to publish: a search over a family of rules, and its confirmation on fresh agents."""
