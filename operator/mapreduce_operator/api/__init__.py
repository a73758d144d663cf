"""The MapReduceJob resource and its status."""
