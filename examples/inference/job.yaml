# Scores reviews in batches, with a model that each slot loads once.
apiVersion: mapreduce.dev/v1
kind: MapReduceJob
metadata:
  name: inference
spec:
  code:
    file: job.py
  files:
    model.json: pvc://data/models/sentiment.json
  inputs:
    - path: pvc://data/reviews/*.csv
  steps:
    - mapper: {function: score, batchSize: 1024}
  output:
    path: pvc://data/output/inference
    format: parquet
    ifExists: replace
