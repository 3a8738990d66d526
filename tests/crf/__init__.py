"""A package in full, or the module `crf` that pytorch-crf installs would hide this folder."""
