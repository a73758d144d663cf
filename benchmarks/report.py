"""A run's results, as Markdown."""

from collections.abc import Iterable, Iterator

from benchmarks import suites
from benchmarks.results import Case, Results
from benchmarks.targets import targets


def _number(value: float | None) -> str:
    if not value:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _measurements(results: Results, cases: list[Case]) -> Iterator[list[str]]:
    for case in cases:
        if times := [sample.seconds for sample in results.of(case)]:
            yield [
                case.job,
                case.engine,
                _number(results.median(case)),
                _number(results.without_start_up(case)),
                _number(results.median(case, "peak_mib")),
                str(len(times)),
                f"{_number(min(times))} to {_number(max(times))}" if len(times) > 1 else "-",
            ]


def _sections(results: Results) -> Iterator[str]:
    setting = {"scale": f"{results.scale:g}", **results.setting}
    yield "\n".join(f"- {name}: {value}" for name, value in setting.items())
    header = ["Job", "Engine", "Seconds", "Without start-up", "Peak MiB", "Runs", "Range"]
    for suite, cases in suites.SUITES.items():
        if suite != "interchange" and (rows := list(_measurements(results, cases))):
            yield f"## {suite.capitalize()}\n\n{_table(header, rows)}"
    every = targets(results)
    rows = [
        [
            target.name,
            f"{target.bound} {target.limit:.3g}",
            _number(target.value),
            "yes" if target.holds else "**no**",
            _number(target.aside),
        ]
        for target in every
        if target.value is not None
    ]
    header = ["Ratio", "Target", "Measured", "Holds", "Without start-up"]
    yield f"## Targets\n\n{_table(header, rows)}"
    held, unmeasured = sum(target.holds for target in every), len(every) - len(rows)
    yield f"Of {len(every)} targets, {held} hold and {unmeasured} were not measured."
    if results.scale != 1:
        yield "The targets are meant for scale 1."
    if results.median(suites.SPARK_READS) is not None:
        yield "Spark reads the CSV, JSON Lines and Parquet output folders, empty parts included."
    if problems := results.problems():
        yield "## Problems\n\n" + "\n".join(f"- {problem}" for problem in problems)
    else:
        yield "Every output agrees."


def report(results: Results) -> str:
    return "\n\n".join(_sections(results)) + "\n"
