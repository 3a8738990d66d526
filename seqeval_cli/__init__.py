"""Score, decode and evaluate the output of sequence taggers."""

__version__ = "0.1.0"
