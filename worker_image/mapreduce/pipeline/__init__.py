"""What workers run for a pipeline that was written in Python. `mapreduce_operator.pipeline` makes
it: the job's mappers and reducers as lists of operations, in one pickle in its `job.py`."""
