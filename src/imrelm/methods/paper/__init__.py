"""FC-IMRELM. Start at `rule.paper_rule`."""
