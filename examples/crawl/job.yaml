# Turns a web crawl into a table of its pages' titles and text.
apiVersion: mapreduce.dev/v1
kind: MapReduceJob
metadata:
  name: crawl
spec:
  code:
    inline: |
      from datetime import datetime
      from email.message import Message
      from html.parser import HTMLParser

      class Page(HTMLParser):
          def __init__(self):
              super().__init__()
              self.title, self.words, self.inside = [], [], None

          def handle_starttag(self, tag, attributes):
              self.inside = tag

          def handle_endtag(self, tag):
              self.inside = None

          def handle_data(self, text):
              if self.inside not in ("script", "style"):
                  (self.title if self.inside == "title" else self.words).extend(text.split())

      def mapper(_, record):
          if record["type"] != "response" or record["http_status"] != 200:
              return
          content = Message()
          content["content-type"] = record["http_headers"].get("content-type", "")
          if content.get_content_type() != "text/html":
              return
          try:
              html = record["payload"].decode(content.get_content_charset("utf-8"), "replace")
          except LookupError:  # Servers name charsets that do not exist.
              html = record["payload"].decode("utf-8", "replace")
          page = Page()
          page.feed(html)
          page.close()
          yield None, {
              "url": record["url"],
              "fetched": datetime.fromisoformat(record["date"]),
              "title": " ".join(page.title),
              "text": " ".join(page.words),
          }
  inputs:
    - path: pvc://data/web-archives/*.warc.gz
  output:
    path: pvc://data/output/crawl
    format: parquet
    ifExists: replace
