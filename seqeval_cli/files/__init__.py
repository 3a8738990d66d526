"""Sources, a module per format, and writers that leave a whole file or none."""
