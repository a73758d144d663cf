"""What a worker pod's manifest holds, and what a job may not put there."""
