"""Between Python values and Arrow columns, with nothing lost either way."""
