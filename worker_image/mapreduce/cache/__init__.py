"""Keeps finished work under `cache.path`, so that a later run does only what has changed."""
