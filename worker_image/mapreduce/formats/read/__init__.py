"""From the bytes of input files to records. `input_formats.py` is the way in."""
