"""The shuffle as it is between pods: over TLS, compressed, and at the paper's scale."""
