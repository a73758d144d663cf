"""DuckDB: SQL in one process, with no Python for a record and no fault tolerance."""

import duckdb

from benchmarks.jobs.records import PATTERN
from benchmarks.peers.arguments import CORES, read_arguments

LINES = """
    FROM read_csv($files, columns = {line: 'VARCHAR'}, header = false, auto_detect = false,
                  delim = '|', quote = '', escape = '')
"""
QUERIES = {
    "wordcount": """
        SELECT word, count(*) FROM (SELECT unnest(string_split(line, ' ')) AS word FROM lines)
        GROUP BY word
    """,
    "grep": f"SELECT line FROM lines WHERE contains(line, '{PATTERN}')",
    "sort": "SELECT line FROM lines ORDER BY line[:10]",
    "index": """
        SELECT word, count(DISTINCT number) FROM (
            SELECT words[1]::BIGINT AS number, unnest(words[2:]) AS word
            FROM (SELECT string_split(line, ' ') AS words FROM lines)
        ) GROUP BY word
    """,
}


def main() -> None:
    name, source, output = read_arguments()
    output.mkdir()
    duckdb.connect(config={"threads": CORES, "autoinstall_known_extensions": False}).execute(
        f"COPY (WITH lines AS ({LINES}) {QUERIES[name]}) TO $part "
        "(FORMAT csv, HEADER false, DELIMITER '\t', QUOTE '', ESCAPE '')",
        {"files": f"{source}/*", "part": str(output / "part")},
    )


if __name__ == "__main__":
    main()
