"""The Python functions: they turn lists and arrays into sources, and build the same requests as the commands."""
