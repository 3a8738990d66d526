"""Tags to chunks, and chunks to counts. The array code here runs on NumPy and CuPy alike."""
