"""Why a score is what it is. All of it judges a chunk by exact match, on the host."""
