"""Finding and skipping the records on which the user's code fails."""
