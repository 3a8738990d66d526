"""Turn tags into chunks, and chunks into counts. The array code that does so runs on NumPy and CuPy alike.

`text/` places spans in their text, `mistakes/` says what is wrong with a chunk, and `doubts/` what is odd about a side.
"""
