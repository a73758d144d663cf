"""Views of a job's status: the figures that the command line shows too, and the status page."""
