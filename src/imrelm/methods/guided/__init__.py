"""Guided layers. Start at `rule.guided_rule`."""
