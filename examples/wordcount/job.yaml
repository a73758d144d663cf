# Counts how often each word appears.
apiVersion: mapreduce.dev/v1
kind: MapReduceJob
metadata:
  name: wordcount
spec:
  code:
    inline: |
      import re

      WORD = re.compile("[A-Za-z]+")

      def mapper(offset, line):
          for word in WORD.findall(line):
              yield word, 1

      def reducer(word, counts):
          yield word, sum(counts)

      combiner = reducer
  inputs:
    - path: pvc://data/books/*.txt
  output:
    path: pvc://data/output/wordcount
    ifExists: replace
