"""Folding a job over its batches, on this machine or on Dask, with an output for each shard if asked."""
