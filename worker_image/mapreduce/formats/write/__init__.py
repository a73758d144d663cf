"""Turning pairs into the bytes of part files. Arrow is imported only by what needs it."""
