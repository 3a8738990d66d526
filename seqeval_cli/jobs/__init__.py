"""From sources to results: align, batch, fold."""
