"""Keeps a job's worker pods as its master wants them."""
