"""Runs one master for each job: its gRPC service, its timers and its checkpoints."""
