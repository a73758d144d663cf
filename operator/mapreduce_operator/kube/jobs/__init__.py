"""One MapReduceJob on a cluster, from when the operator sees it until it is deleted."""
