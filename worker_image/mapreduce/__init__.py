"""What job authors import, and what runs in a worker."""
