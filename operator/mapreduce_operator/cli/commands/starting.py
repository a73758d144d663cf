"""Commands that start a job."""

import typer

from mapreduce_operator.cli import options


def run(
    invocation: typer.Context,
    file: options.ManifestFile,
    workers: options.Workers = None,
    sequential: options.Sequential = False,
    volume: options.Volumes = None,
    param: options.Params = None,
    output: options.Output = None,
) -> None:
    """Run a job on this machine. Run it again after an interruption, and it resumes."""
    from mapreduce_operator.api.manifest import read_manifest
    from mapreduce_operator.cli.foreground import run_manifest
    from mapreduce_operator.cli.here import RunSettings

    manifest = read_manifest(file, options.as_dict(param))
    settings = RunSettings(options.as_volumes(volume), workers, sequential)
    run_manifest(manifest, settings, output, invocation.obj)
