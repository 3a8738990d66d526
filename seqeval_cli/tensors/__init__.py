"""Contracting and comparing tensors. Plans are made from shapes alone, and then run on a device."""
