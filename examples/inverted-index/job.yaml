# Lists, for each word, the documents that hold it and the offsets of its lines.
apiVersion: mapreduce.dev/v1
kind: MapReduceJob
metadata:
  name: inverted-index
spec:
  code:
    inline: |
      import re

      from mapreduce import task

      def mapper(offset, line):
          document = task.input_path.rpartition("/")[2]
          for word in set(re.findall("[a-z]+", line.lower())):
              yield word, (document, offset)

      # Values arrive in input order, so the postings need no sorting.
      def reducer(word, places):
          postings = {}
          for document, offset in places:
              postings.setdefault(document, []).append(offset)
          yield None, {"word": word, "postings": postings}
  inputs:
    - path: pvc://data/notes/*.txt
  output:
    path: pvc://data/output/inverted-index
    format: jsonl
    ifExists: replace
