from mapreduce.protocol.control import Finished, Hello, Report
from mapreduce.protocol.work import Counts, Success
from tests.master.driven_master import DrivenMaster


def test_an_attempt_that_is_stopped_while_its_worker_catches_up_cannot_win():
    """The worker will discard its output, for which reduce tasks would then wait for ever."""
    driven = DrivenMaster(["a"], 2, partitions=1)
    attempt = next(each for each in driven.tasks["a"] if each.kind == "map")
    driven.master.join(Hello("a", "a", "a", 1, True, reads_bundles=True), driven.now)
    driven.edit(suspend=True)
    driven.master.report("a", Report(finished=[Finished(attempt, Success(Counts()))]), driven.now)
    assert driven.status.maps == "0/2"
