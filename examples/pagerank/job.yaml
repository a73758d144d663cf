# Ranks the pages of a link graph, in rounds, until no rank moves.
apiVersion: mapreduce.dev/v1
kind: MapReduceJob
metadata:
  name: pagerank
spec:
  params:
    damping: "0.85"
    tolerance: "0.001"
  code:
    file: job.py
  inputs:
    - path: pvc://data/graph/links.csv
  steps:
    - name: graph
      mapper: {function: read_link}
      reducer: {function: start_page}
    - name: rank
      mapper: {function: share_rank}
      reducer: {function: update_rank}
      repeat: {max: 50, while: moved}
    - name: report
      mapper: {function: report}
  output:
    path: pvc://data/output/pagerank
    format: csv
    ifExists: replace
