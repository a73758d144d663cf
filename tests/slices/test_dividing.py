"""Idle slots share a slow task's records, and nothing that befalls a helper harms the task."""

import pytest

from tests.slices.costly import calls, costly, numbers, processes, repeated
from tests.support.soak import soak
from tests.support.waiting import wait_until

MAP = [{"mapper": {"function": "mapper"}}]


def test_a_slow_last_tenth_is_shared_with_a_stateless_class_made_once_for_each_slot(jobs):
    jobs.write({"in/a": numbers(1500)})
    code = """
    class Model:
        def __init__(self):
            pay("made", 0)
            task.count("made")

        def __call__(self, key, line):
            if int(line) >= 1350:
                pay(f"record {line}", 0.03)
            yield line, 1

        def close(self):
            pay("closed", 0)
    """
    model = {"function": "Model", "stateless": True}
    steps = [{"mapper": model}, {"mapper": {"function": "swap"}}]
    code += "\n    def swap(key, value): yield value, key\n"
    result = jobs.run(costly(jobs, code), steps=steps, processes=3).succeeded()
    assert result.lines == [f"1\t{n}" for n in range(1500)]
    assert len(processes(jobs, "record")) > 1 and not repeated(jobs, "record")
    assert calls(jobs)["made"] == len(processes(jobs, "made")) == calls(jobs)["closed"]
    assert not result.status.counters


@pytest.mark.soak
def test_async_calls_are_shared_and_a_helpers_exception_names_its_record(jobs):
    jobs.write({"in/a": numbers(600)})
    code = """
    import asyncio

    async def mapper(key, line):
        if line == "0":
            first_time(f"owner {os.getpid()}")
        await asyncio.sleep(0.05)
        if not exists(f"owner {os.getpid()}") and first_time("raised"):
            raise ValueError(f"refused {line}")
        pay(line, 0)
        yield line, task.input_path
    """
    steps = [{"mapper": {"function": "mapper", "concurrency": 4}}]
    result = jobs.run(costly(jobs, code), steps=steps, processes=2).succeeded()
    (failure,) = result.status.failures
    line = failure.message.split("\n")[0].removeprefix("ValueError: refused ")
    assert f"at in/a, offset {len(numbers(int(line)))}: '{line}'" in failure.message
    assert 'raise ValueError(f"refused {line}")' in failure.message
    assert result.lines == [f"{n}\tin/a" for n in range(600)]
    assert not repeated(jobs)


@pytest.mark.parametrize(
    "fault", ["os._exit(1)", pytest.param("time.sleep(600)", marks=pytest.mark.soak)]
)
def test_a_helper_that_dies_or_hangs_costs_the_task_nothing(jobs, fault):
    jobs.write({"in/a": numbers(150)})
    code = f"""
    def mapper(key, line):
        if line == "0":
            first_time(f"owner {{os.getpid()}}")
        if not exists(f"owner {{os.getpid()}}") and first_time("struck"):
            {fault}
        pay(line, 0 if exists("struck") else 0.1)
        yield line, 1
    """
    result = jobs.run(costly(jobs, code), steps=MAP, processes=2).succeeded()
    assert (jobs.folder / "struck").exists() and not result.status.failures
    assert result.lines == [f"{n}\t1" for n in range(150)]


BY_RANGE = MAP[0] | {
    "reducer": {"builtin": "identity"},
    "partitioner": {"builtin": "range"},
    "partitions": 2,
}


@pytest.mark.parametrize(("values", "size"), [(17, 2**20), soak(1, 2**25), soak(1100, 2**20)])
def test_a_call_that_yields_more_than_a_message_holds_is_made_once(jobs, values, size):
    code = f"""
    def mapper(_, line):
        pay(line, 1.5)
        for n in range({values}):
            yield int(line), bytes([n % 7 + 1]) * {size}

    def reducer(key, values):
        yield key, sum(len(value) * value[0] for value in values)
    """
    jobs.write({"in/a": numbers(3)})
    run = jobs.run(costly(jobs, code), processes=2, partitions=1).succeeded()
    total = size * sum(n % 7 + 1 for n in range(values))
    assert run.lines == [f"{n}\t{total}" for n in range(3)]
    assert len(processes(jobs)) == 2 and not repeated(jobs)


def test_a_batch_of_a_type_that_arrow_does_not_know_is_made_once(jobs):
    code = """
    import pyarrow as pa

    class Metres(pa.ExtensionType):
        def __init__(self):
            super().__init__(pa.int64(), "metres")

        def __arrow_ext_serialize__(self):
            return b""

        @classmethod
        def __arrow_ext_deserialize__(cls, storage, serialized):
            return cls()

    def mapper(batch):
        line = batch["value"][0].as_py()
        assert line != "20" or not first_time("failing")
        pay(line, 0.1)
        metres = Metres().wrap_array(pa.array([int(line)]))
        yield pa.table({"value": metres, "in_list": pa.ListArray.from_arrays([0, 1], metres)})
    """
    jobs.write({"in/a": numbers(25)})
    steps, output = [{"mapper": {"function": "mapper", "batchSize": 1}}], {"format": "jsonl"}
    run = jobs.run(costly(jobs, code), steps=steps, output=output, processes=2).succeeded()
    assert run.lines == [f'{{"value":{n},"in_list":[{n}]}}' for n in range(25)]
    assert len(run.status.failures) == 1
    assert len(processes(jobs)) == 2 and not repeated(jobs)


def test_range_sampling_is_shared_and_no_map_task_repeats_it(jobs):
    jobs.write({"in/a": numbers(100)})
    code = """
    def mapper(key, line):
        pay(line, 0.03)
        task.count("mapped")
        yield int(line), line
    """
    result = jobs.run(costly(jobs, code), steps=[BY_RANGE], processes=2).succeeded()
    assert result.lines == [f"{n}\t{n}" for n in range(100)]
    assert len(processes(jobs)) == 2 and not repeated(jobs)
    assert result.status.counters == {"mapped": 100}


RANGES = {"reducer": {"builtin": "sum"}, "partitioner": {"builtin": "range"}, "partitions": 2}


def test_slow_sampling_shows_its_progress(jobs):
    jobs.write({"in/a": numbers(400)})
    code = """
    calls = []

    def mapper(key, line):
        calls.append(pay(line, 0.002))
        while len(calls) == 64 and not exists("seen"):
            task.count("waits")
            time.sleep(0.01)
        yield line, 1
    """
    running = jobs.start(costly(jobs, code), steps=[MAP[0] | RANGES], processes=1)
    wait_until(lambda: running.status.message == "planning step-1 (sampled 49%)", "half the sample")
    (jobs.folder / "seen").touch()
    assert len(running.wait().succeeded().lines) == 400


def test_a_task_says_how_much_of_its_progress_was_replayed(stage):
    source = "import time\ndef mapper(_, line): time.sleep(0.001); yield line, 1"
    job = stage(source, numbers(400), steps=[MAP[0] | RANGES])
    job.map(0)
    assert job.progress.replayed == pytest.approx(128 / 400, abs=0.05)


def test_equal_records_do_not_share_a_sampled_outcome(jobs):
    jobs.write({"in/a.jsonl": '{"n": 1}\n' * 30, "in/b.jsonl": '{"n": 1}\n' * 30})
    code = """
    def mapper(key, row):
        pay(name := os.urandom(8).hex(), 0.004)
        yield name, 1
    """
    inputs = [{"path": "in", "splitSize": "100"}]
    result = jobs.run(costly(jobs, code), steps=[BY_RANGE], inputs=inputs).succeeded()
    assert result.lines == [f"{name}\t1" for name in sorted(calls(jobs))]
    assert len(result.lines) == 60


def test_a_mapper_that_reads_its_tasks_id_never_yields_that_of_sampling(jobs):
    jobs.write({"in/a": numbers(20)})
    code = "def mapper(key, line): pay(line, 0.008); yield int(line), task.id"
    result = jobs.run(costly(jobs, code), steps=[BY_RANGE]).succeeded()
    assert result.lines == [f"{n}\ts0-map-00000" for n in range(20)]


def test_a_reader_may_give_no_records(jobs):
    jobs.write({"in/a": "skip\n"})
    code = "def read(file): return []\ndef mapper(key, value): yield key, value"
    inputs = [{"path": "in", "reader": "read"}]
    assert not jobs.run(code, steps=MAP, inputs=inputs).succeeded().lines


def test_a_class_is_not_divided_and_the_status_names_the_field(jobs):
    jobs.write({"in/a": numbers(600)})
    code = """
    class Numbering:
        seen = 0

        def __call__(self, key, line):
            pay(line, 0 if exists("warned") else 0.1)
            self.seen += 1
            yield line, self.seen
    """
    running = jobs.start(costly(jobs, code), steps=[{"mapper": {"function": "Numbering"}}])
    wait_until(lambda: "steps[0].mapper.stateless is false" in running.log, "the warning")
    (jobs.folder / "warned").touch()
    result = running.wait().succeeded()
    assert result.lines == [f"{n}\t{n + 1}" for n in range(600)]
    assert [each.reason for each in result.status.conditions if each.type == "Warning"] == [
        "TaskNotDivided"
    ]


def test_helpers_load_their_model_while_the_task_loads_its_own(jobs):
    jobs.write({"in/a": numbers(5000)})
    code = """
    class Model:
        def __init__(self):
            if not first_time("one"):
                first_time("both")
            while not exists("both"):
                time.sleep(0.01)

        def __call__(self, key, line):
            yield line, 1
    """
    steps = [{"mapper": {"function": "Model", "stateless": True}}]
    faults = {"taskTimeout": "20s", "maxAttempts": 1, "backupTasks": False}
    result = jobs.run(costly(jobs, code), steps=steps, faults=faults, processes=2).succeeded()
    assert result.lines == [f"{n}\t1" for n in range(5000)]


def test_a_stateless_class_cannot_yield_when_it_closes(jobs):
    jobs.write({"in/a": "1\n"})
    code = """
    class Total:
        def __call__(self, key, line): pass
        def close(self): yield "total", 1
    """
    steps = [{"mapper": {"function": "Total", "stateless": True}}]
    jobs.run(code, steps=steps).failed("its close() cannot yield")
