"""When workers count as dead, which ones go when there are too many, and whom to wait for."""

from collections import Counter

from mapreduce.protocol.work import Topology
from mapreduce.spec import JobSpec
from mapreduce.spec.base import to_seconds
from mapreduce_operator.master.attempts import Board
from mapreduce_operator.master.node_health import NodeHealth
from mapreduce_operator.master.platform_messages import Observation, Obstacle
from mapreduce_operator.master.workers import Link, Roster, Worker

FIRST_CONTACT_NOTICE = 12.0
FIRST_CONTACT_LIMIT = 60.0
SPARE_REPLICA_WAIT = 30.0


class Staffing:
    def __init__(self, board: Board, roster: Roster, health: NodeHealth, spec: JobSpec) -> None:
        self._board, self._roster, self._health, self._spec = board, roster, health, spec
        self.timeout = to_seconds(spec.faults.worker_timeout)
        self.observation = Observation()
        self._observed = set(roster.workers)
        self._silent_since: dict[str, float] = {}
        """Workers that have started and have never called."""
        self._waiting_for_nodes_since: float | None = None

    def observe(self, observation: Observation) -> None:
        self.observation = observation
        present = observation.started | observation.starting
        self._silent_since = {
            name: self._silent_since.get(name, self._board.clock) for name in observation.started
        }
        # A worker may call before the platform has noticed it, so only one seen before can vanish.
        vanished = dict.fromkeys(sorted(self._observed - present), "was removed")
        self._observed = set(present)
        for name, how in (vanished | observation.gone).items():
            if worker := self._roster.workers.get(name):
                evicted = name in observation.evicted or name not in observation.gone
                self._board.remove_worker(worker, how, evicted=evicted)
            elif name not in self._roster.dismissed:
                self._roster.dismiss(name)

    def bury_silent_workers(self) -> None:
        now = self._board.clock
        for worker in list(self._roster.workers.values()):
            if now - worker.heard > self.timeout:
                silence = f"sent no heartbeat for {self._spec.faults.worker_timeout}"
                self._board.remove_worker(worker, silence)
        for name in self._never_called(max(FIRST_CONTACT_LIMIT, self.timeout)):
            self._roster.dismiss(name)

    def cut_off(self, reducer: Worker, holder_name: str) -> None:
        """Both reach the master but not each other, so one of them has to go."""
        holder = self._roster.workers.get(holder_name)
        if holder is None or not holder.held or reducer.name not in self._roster.workers:
            return
        if self._board.clock - holder.heard > self.timeout / 2:
            return
        blamed = self._health.blame(reducer, holder, self._board.clock)
        other = holder if blamed is reducer else reducer
        self._board.remove_worker(blamed, f"and worker {other.name} cannot reach each other")

    def all_have_caught_up(self) -> bool:
        workers = reversed(self._roster.workers.values())
        return all(worker.link is Link.READY for worker in workers) and not self._never_called(-1)

    def retire_surplus(self, wanted: int) -> None:
        """Drain the workers beyond `wanted`, and dismiss each once it holds nothing."""
        workers = list(self._roster.workers.values())
        surplus, avoided = len(workers) - wanted, self._health.avoided
        topology = self.observation.topology or Topology()
        needed = {*topology.claim_nodes.values()}.union(*topology.input_nodes.values())
        on_node = Counter(worker.node for worker in workers)
        writers = sum(worker.writes_output for worker in workers)
        workers.sort(key=lambda w: (w.node not in avoided, not w.draining, len(w.held)))
        for worker in workers:
            is_needed = (worker.node in needed and on_node[worker.node] == 1) or (
                worker.writes_output and writers == 1
            )
            worker.draining = surplus > 0 and not is_needed
            if worker.draining:
                surplus -= 1
                on_node[worker.node] -= 1
                writers -= worker.writes_output
                if worker.link is Link.READY and not worker.attempts and not worker.held:
                    self._board.remove_worker(worker, None)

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
            if (absent := [node for node in nodes if node not in self._roster.by_node])
        }

    def may_plan(self) -> bool:
        if self.observation.topology is None or not self._roster.by_node:
            return False
        if self._waiting_for_nodes_since is None:
            self._waiting_for_nodes_since = self._board.clock
        waited = self._board.clock - self._waiting_for_nodes_since >= SPARE_REPLICA_WAIT
        return all(
            len(absent) <= spare and (waited or self.observation.down_nodes.issuperset(absent))
            for absent, spare in self.missing_nodes().values()
        )

    def obstacles(self) -> list[Obstacle]:
        silent = self._never_called(FIRST_CONTACT_NOTICE)
        if not silent:
            return []
        message = f"worker {silent[0]} is running but has not reached the master"
        return [Obstacle("WorkerCannotConnect", message)]

    def _never_called(self, longer_than: float) -> list[str]:
        return sorted(
            name
            for name, since in self._silent_since.items()
            if name not in self._roster.workers
            and name not in self._roster.dismissed
            and self._board.clock - since > longer_than
        )
