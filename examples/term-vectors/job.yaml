# Sums up each host by the terms that its documents use most.
apiVersion: mapreduce.dev/v1
kind: MapReduceJob
metadata:
  name: term-vectors
spec:
  params:
    minimum: "2"
  code:
    inline: |
      import re
      from collections import Counter
      from urllib.parse import urlsplit

      from mapreduce import task

      def mapper(_, document):
          terms = re.findall("[a-z]{4,}", document["text"].lower())
          yield urlsplit(document["url"]).hostname, Counter(terms)

      def add(vectors):
          total = Counter()
          for vector in vectors:
              total.update(vector)
          return total

      # A combiner sees only some of a host's documents, so it must not drop rare terms.
      def combiner(host, vectors):
          yield host, add(vectors)

      def reducer(host, vectors):
          minimum = int(task.params["minimum"])
          terms = {term: n for term, n in add(vectors).most_common() if n >= minimum}
          yield None, {"host": host, "terms": terms}
  inputs:
    - path: pvc://data/crawl/*.jsonl
  output:
    path: pvc://data/output/term-vectors
    format: jsonl
    ifExists: replace
