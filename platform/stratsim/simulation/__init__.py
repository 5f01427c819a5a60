"""The Mesa model and agent, prepared rules and mergeable statistics."""
