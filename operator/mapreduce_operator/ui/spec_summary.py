"""What a job reads, runs and writes, in a few lines."""

from mapreduce.spec.paths import without_queries
from mapreduce_operator.api.yaml_documents import field_of
from mapreduce_operator.client.job_source import FoundJob


def spec_summary(job: FoundJob) -> dict[str, list[str]]:
    """From the spec as it is stored, which may be wrong. It never shows `workers.env`."""
    spec = job.spec
    inputs = [each for term in (spec, *spec.get("steps", [])) for each in term.get("inputs", [])]
    code = (field_of(spec, f"code.{name}") for name in ("file", "module", "configMap.name"))
    paths = (each.get("list") or each.get("path") for each in inputs)
    found = {
        "Reads": [path for path in paths if not str(path).startswith("step://")],
        "Writes": [field_of(spec, "output.path")],
        "Cache": [field_of(spec, "cache.path")],
        "Code": [*code, field_of(spec, "code.inline") and "inline"],
        "Packages": field_of(spec, "code.requirements") or [],
        "Image": [field_of(spec, "workers.image")],
        "Params": [f"{name}={value}" for name, value in spec.get("params", {}).items()],
    }
    return {
        name: [without_queries(str(text)) for text in texts if text]
        for name, texts in found.items()
        if any(texts)
    }
