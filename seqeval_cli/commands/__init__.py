"""A module for each command: its request, its job and its result."""
