"""The user's side of a cluster. Everything here acts with the user's own kubeconfig."""
