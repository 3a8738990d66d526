"""JSON Lines and JSON arrays: cut into blocks of whole objects, which pyarrow parses."""
