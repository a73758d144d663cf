"""The master at the paper's scale, with workers that only pretend to run tasks."""
