"""Talking to the API server: calls, watches, Events and the Lease."""
