# Sorts 100-byte records by their first 10 bytes. The parts concatenate in key order.
apiVersion: mapreduce.dev/v1
kind: MapReduceJob
metadata:
  name: sort
spec:
  inputs:
    - path: pvc://data/records
      format: fixed
      recordSize: 100
      keySize: 10
  steps:
    - partitioner: {builtin: range}
      reducer: {builtin: identity}
      partitions: 4
  output:
    path: pvc://data/output/sort
    format: raw
    ifExists: replace
