"""The code that the engines run."""
