# Asks a service for each ticket's topic. Start the stand-in first: python service.py
apiVersion: mapreduce.dev/v1
kind: MapReduceJob
metadata:
  name: classify
spec:
  code:
    file: job.py
  params:
    service: http://127.0.0.1:8470
  inputs:
    - path: pvc://data/tickets/*.jsonl
  steps:
    - mapper: {function: Classify, stateless: true, concurrency: 64, rateLimit: 50/s, retries: 5}
  output:
    path: pvc://data/output/classify
    format: jsonl
    ifExists: replace
