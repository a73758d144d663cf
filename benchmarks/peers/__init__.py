"""One program for each peer. They run in an environment of their own."""
