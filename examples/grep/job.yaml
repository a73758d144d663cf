# Keeps the lines that match a pattern, in input order. With no reducer there is no shuffle.
apiVersion: mapreduce.dev/v1
kind: MapReduceJob
metadata:
  name: grep
spec:
  params:
    pattern: "ERROR|timed? out"
  code:
    inline: |
      import re

      from mapreduce import task

      PATTERN = re.compile(task.params["pattern"])

      def mapper(offset, line):
          if PATTERN.search(line):
              task.count("matches")
              yield None, line
  inputs:
    - path: pvc://data/service-logs
  output:
    path: pvc://data/output/grep
    ifExists: replace
