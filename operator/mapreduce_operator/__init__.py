"""The master, and the two places it runs jobs: a Kubernetes cluster and one machine."""
