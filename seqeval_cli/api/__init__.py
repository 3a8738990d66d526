"""The six Python functions: lists and arrays go through the same jobs as files do."""
