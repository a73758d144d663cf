"""What it costs, on kind, when workers are taken away, added, given back and enlarged."""
