"""Removing near copies from a corpus, beside datatrove."""
