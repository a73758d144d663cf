"""Which nodes hold a job's data, and so where its pods go."""
