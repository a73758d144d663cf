# Embeds reviews with a real model, which each slot loads once. It needs PyPI and Hugging Face.
apiVersion: mapreduce.dev/v1
kind: MapReduceJob
metadata:
  name: embed
spec:
  code:
    file: job.py
    requirements: [huggingface-hub, onnxruntime, tokenizers>=1]
  inputs:
    - path: pvc://data/reviews/*.csv
  steps:
    - mapper: {function: Embed, batchSize: 32, stateless: true}
  workers:
    resources:
      requests: {cpu: 1, memory: 1Gi}
  output:
    path: pvc://data/output/embed
    format: parquet
    ifExists: replace
