"""A worker: an agent that talks to the master and to peers, and slots that run the tasks."""
