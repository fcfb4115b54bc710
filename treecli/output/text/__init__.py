"""Text formatting of conditions, rules and explanations."""
