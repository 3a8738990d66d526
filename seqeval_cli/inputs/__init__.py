"""From sources to batches: the same sequences of every input, without their padding."""
