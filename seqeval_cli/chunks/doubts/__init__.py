"""The doubts about types and offsets: counts that add across batches, and are judged once the whole input is read."""
