"""Jobs whose records are slow: sleeps, calls to a service, and a real model."""
