# Counts the requests for each URL in web server logs, then ranks the URLs.
apiVersion: mapreduce.dev/v1
kind: MapReduceJob
metadata:
  name: url-frequency
spec:
  code:
    inline: |
      import re

      from mapreduce import task

      REQUEST = re.compile(r'"[A-Z]+ ([^ ?]+)\S* HTTP/[\d.]+"')

      def requests(offset, line):
          if request := REQUEST.search(line):
              yield request[1], 1
          else:
              task.count("lines without a request")

      def by_count(url, count):
          yield (count, url), None
  inputs:
    - path: pvc://data/access-logs/*.log
  steps:
    - name: count
      mapper: {function: requests}
      reducer: {builtin: sum}
    - name: rank
      mapper: {function: by_count}
      order: [desc, asc]
      reducer: {builtin: identity}
      partitions: 1
  output:
    path: pvc://data/output/url-frequency
    ifExists: replace
