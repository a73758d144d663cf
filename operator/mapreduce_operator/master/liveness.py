"""When workers count as dead, and whom to wait for."""

from mapreduce.protocol.work import Topology
from mapreduce.spec import JobSpec
from mapreduce.spec.base import to_seconds
from mapreduce_operator.master.attempts import AttemptTracker
from mapreduce_operator.master.platform_messages import Observation, Obstacle
from mapreduce_operator.master.workers import StreamState, Worker

FIRST_CONTACT_NOTICE = 12.0
FIRST_CONTACT_LIMIT = 60.0
SPARE_REPLICA_WAIT = 30.0
UNOBSERVED = Observation()


class Liveness:
    def __init__(self, tracker: AttemptTracker, spec: JobSpec) -> None:
        self._tracker, self._pool, self._health = tracker, tracker.pool, tracker.health
        self._spec = spec
        self.timeout = to_seconds(spec.faults.worker_timeout)
        self.observation = UNOBSERVED
        self._present = set(self._pool.workers)
        self._silent_since: dict[str, float] = {}
        """Workers that have started and have never called."""
        self._waiting_for_nodes_since: float | None = None

    def observe(self, observation: Observation) -> None:
        if self.observation.queued.nodes - observation.queued.nodes:
            self._waiting_for_nodes_since = None  # A worker has its full time once it is admitted.
        self.observation, self._tracker.out_of_memory = observation, observation.out_of_memory
        present = observation.started | observation.starting
        self._silent_since = {
            name: self._silent_since.get(name, self._tracker.clock) for name in observation.started
        }
        # A worker may call before the platform has noticed it, so only one seen before can vanish.
        vanished = dict.fromkeys(sorted(self._present - present), "was removed")
        self._present = set(present)
        for name, how in (vanished | observation.gone).items():
            if worker := self._pool.workers.get(name):
                evicted = name in observation.evicted or name not in observation.gone
                self._tracker.remove_worker(worker, how, evicted=evicted)
            elif name not in self._pool.dismissed:
                self._pool.dismiss(name)

    def remove_silent_workers(self) -> None:
        now = self._tracker.clock
        for worker in list(self._pool.workers.values()):
            if now - worker.heard > self.timeout:
                silence = f"sent no heartbeat for {self._spec.faults.worker_timeout}"
                self._tracker.remove_worker(worker, silence)
        for name in self._never_called(max(FIRST_CONTACT_LIMIT, self.timeout)):
            self._pool.dismiss(name)

    def separate(self, reducer: Worker, holder_name: str) -> None:
        """Both reach the master but not each other, so one of them has to go."""
        holder = self._pool.workers.get(holder_name)
        if holder is None or not holder.map_outputs or reducer.name not in self._pool.workers:
            return
        if self._tracker.clock - holder.heard > self.timeout / 2:
            return
        chosen = next((worker for worker in (reducer, holder) if worker.leaving), None)
        chosen = chosen or self._health.choose_to_remove(reducer, holder, self._tracker.clock)
        other = holder if chosen is reducer else reducer
        self._tracker.remove_worker(chosen, f"and worker {other.name} cannot reach each other")

    def all_have_caught_up(self) -> bool:
        workers = reversed(self._pool.workers.values())
        return all(
            worker.connection is StreamState.READY for worker in workers
        ) and not self._never_called(-1)

    def missing_nodes(self) -> dict[str, tuple[list[str], int]]:
        """For each input on nodes that lack a worker: those nodes, and how many it can spare."""
        topology = self.observation.topology or Topology()
        copies = {field: source.copies or 1 for field, _, source in self._spec.all_inputs()}
        needs = topology.input_nodes | {
            f"claim {claim}": [node] for claim, node in topology.claim_nodes.items()
        }
        return {
            what: (absent, copies.get(what, 1) - 1)
            for what, nodes in needs.items()
            if (absent := [node for node in nodes if node not in self._pool.by_node])
        }

    def may_plan(self) -> bool:
        if self.observation.topology is None or not self._pool.by_node:
            return False
        if self._waiting_for_nodes_since is None:
            self._waiting_for_nodes_since = self._tracker.clock
        waited = self._tracker.clock - self._waiting_for_nodes_since >= SPARE_REPLICA_WAIT
        not_coming = self.observation.down_nodes | self.observation.queued.nodes
        return all(
            len(absent) <= spare and (waited or not_coming.issuperset(absent))
            for absent, spare in self.missing_nodes().values()
        )

    @property
    def all_are_queued(self) -> bool:
        seen = self.observation
        return bool(seen.queued.workers) and not (seen.admitted or seen.started)

    def obstacles(self) -> list[Obstacle]:
        silent = self._never_called(FIRST_CONTACT_NOTICE)
        if not silent:
            return []
        message = f"worker {silent[0]} is running but has not reached the master"
        return [Obstacle("WorkerCannotConnect", message)]

    def _never_called(self, longer_than: float) -> list[str]:
        return sorted(
            name
            for name in self._silent_since.keys() - self._pool.workers.keys()
            if name not in self._pool.dismissed
            and self._tracker.clock - self._silent_since[name] > longer_than
        )
