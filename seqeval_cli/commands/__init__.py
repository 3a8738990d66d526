"""A module for each command: its request, its job and its result. Its options are in `seqeval_cli.options`."""
