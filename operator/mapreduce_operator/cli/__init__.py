"""The `mapreduce` command."""


def main() -> None:
    from mapreduce_operator.cli.app import app

    app()
