"""The per-pair loops in Python. native/ has the same classes in C, byte for byte alike."""
