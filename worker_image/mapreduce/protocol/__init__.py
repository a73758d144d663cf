"""What the master and the workers say to each other, and the plans they share."""
