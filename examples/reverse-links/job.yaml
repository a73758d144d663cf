# Lists, for each page, the pages that link to it.
apiVersion: mapreduce.dev/v1
kind: MapReduceJob
metadata:
  name: reverse-links
spec:
  code:
    inline: |
      from html.parser import HTMLParser
      from pathlib import PurePosixPath

      class Links(HTMLParser):
          def __init__(self):
              super().__init__()
              self.targets = set()

          def handle_starttag(self, tag, attributes):
              if tag == "a" and (href := dict(attributes).get("href")):
                  self.targets.add(href.partition("#")[0])

      def mapper(path, contents):
          links = Links()
          links.feed(contents.decode())
          for target in links.targets - {""}:
              yield target, PurePosixPath(path).name

      def reducer(target, sources):
          yield target, list(sources)
  inputs:
    - path: pvc://data/pages/*.html
      format: file
  output:
    path: pvc://data/output/reverse-links
    format: jsonl
    ifExists: replace
