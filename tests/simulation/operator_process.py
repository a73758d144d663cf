"""An operator process around the real master: its streams, and its slow and fenced writes."""

from mapreduce.protocol.control import Directive, Hello
from mapreduce_operator.master.master import Master


class OperatorProcess:
    def __init__(self, cluster):
        self.cluster = cluster
        self.master = Master(cluster.job.spec, cluster.status, cluster.plans, cluster.now)
        self.streams = {}
        self.stalled_until = self.written_at = 0.0
        self.writing = None
        self.last_seen = cluster.status

    def step(self):
        cluster, master = self.cluster, self.master
        if cluster.now < self.stalled_until:
            return
        if cluster.random.random() < 0.7:
            master.observe(cluster.observation(), cluster.now)
        # A retry is for a new master.
        if master.job.spec != cluster.job.spec and master.job.spec.retry == cluster.job.spec.retry:
            master.update_spec(cluster.job.spec, cluster.now)
        for worker in list(cluster.workers.values()):
            if worker.stream and worker.stream.process is self:
                self.receive(worker.stream)
        for name, stream in list(self.streams.items()):
            if stream.worker.stream is not stream and cluster.random.random() < 0.5:
                del self.streams[name]
                master.disconnect(name)
        master.decide(cluster.now)
        self.deliver()
        for stream in self.streams.values():
            if not stream.to_worker:
                stream.to_worker.append(Directive())
        self.store()
        if master.accepts_workers and self in cluster.processes:
            cluster.provide(master.demand())
            if master.finished:
                cluster.processes.remove(self)

    def receive(self, stream):
        cluster, master, name = self.cluster, self.master, stream.worker.name
        while stream.to_master and cluster.message_is_on_time():
            message = stream.to_master.popleft()
            if not isinstance(message, Hello):
                if self.streams.get(name) is stream:
                    master.report(name, message, cluster.now)
                    if cluster.faulty and cluster.random.random() < 0.05:
                        master.report(name, message, cluster.now)
            elif master.accepts_workers and message.highest_epoch <= master.epoch:
                self.streams[name] = stream
                master.join(message, cluster.now)
            else:
                stream.worker.stream = None
                return
            self.deliver()

    def deliver(self):
        for name, directive in self.master.take_directives().items():
            self.cluster.notices.check_directive(directive)
            if name in self.streams:
                self.streams[name].to_worker.append(directive)

    def store(self):
        cluster, master = self.cluster, self.master
        if self.writing is None:
            if master.must_store or cluster.now - self.written_at > 2:
                self.writing = master.snapshot(cluster.now)
            return
        if cluster.now < cluster.api_away_until:
            self.writing = None
            return
        if cluster.status is not self.last_seen:
            cluster.processes.remove(self)
            return
        snapshot, self.writing = self.writing, None
        cluster.plans, cluster.status = dict(snapshot.plans), snapshot.status
        cluster.job.note_stored(cluster.status, cluster.plans)
        self.last_seen, self.written_at = snapshot.status, cluster.now
        if cluster.faulty and cluster.random.random() < 0.05:
            return  # The write took effect, and its reply was lost.
        master.take_announcements(snapshot)
        master.stored(snapshot, cluster.now)
        self.deliver()
