"""CoNLL columns: a token a line, a blank line between sequences."""
