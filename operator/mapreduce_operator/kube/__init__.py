"""The operator: a place to run workers, on a cluster.

`watches` mirrors the cluster, `jobs` gives each unfinished job a `session`, and a session joins the
job's master to its `status`, its `plans` and its `fleet` of pods.
"""
