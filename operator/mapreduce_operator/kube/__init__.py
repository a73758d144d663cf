"""The operator: runs each job's master, and its workers as pods.

`operator_process.py` takes the Lease and starts the watches. `jobs/` then gives each job a
controller, which joins the job's master to its status, its plans and its pods.
"""
