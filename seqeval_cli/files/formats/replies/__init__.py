"""Read a side that has one string for each sequence: a model's reply, or marked-up text.

A reply is untrusted text. One that cannot be read predicts nothing and is counted, but in gold it is an error.
"""
