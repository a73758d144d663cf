"""An operator process around the real master: its streams, and its slow and fenced writes."""

from mapreduce.protocol.control import Hello, Orders
from mapreduce_operator.master.master import Master


class OperatorProcess:
    def __init__(self, world):
        self.world = world
        self.master = Master(world.job.spec, world.status, world.plans, world.now)
        self.streams = {}
        self.stalled_until = self.written_at = 0.0
        self.writing = None
        self.last_seen = world.status

    def step(self):
        world, master = self.world, self.master
        if world.now < self.stalled_until:
            return
        if world.random.random() < 0.7:
            master.observe(world.observation(), world.now)
        # A retry is for a new master.
        if master.job.spec != world.job.spec and master.job.spec.retry == world.job.spec.retry:
            master.update_spec(world.job.spec, world.now)
        for worker in list(world.workers.values()):
            if worker.stream and worker.stream.process is self:
                self.receive(worker.stream)
        for name, stream in list(self.streams.items()):
            if stream.worker.stream is not stream and world.random.random() < 0.5:
                del self.streams[name]
                master.disconnect(name)
        master.tick(world.now)
        self.deliver()
        for stream in self.streams.values():
            if not stream.to_worker:
                stream.to_worker.append(Orders())
        self.store()
        if master.accepts_workers and self in world.processes:
            world.provide(master.demand())
            if master.finished:
                world.processes.remove(self)

    def receive(self, stream):
        world, master, name = self.world, self.master, stream.worker.name
        while stream.to_master and world.message_is_on_time():
            message = stream.to_master.popleft()
            if not isinstance(message, Hello):
                if self.streams.get(name) is stream:
                    master.report(name, message, world.now)
                    if world.stormy and world.random.random() < 0.05:
                        master.report(name, message, world.now)
            elif master.accepts_workers and message.highest_epoch <= master.epoch:
                self.streams[name] = stream
                master.join(message, world.now)
            else:
                stream.worker.stream = None
                return
            self.deliver()

    def deliver(self):
        for name, orders in self.master.take_orders().items():
            if name in self.streams:
                self.streams[name].to_worker.append(orders)

    def store(self):
        world, master = self.world, self.master
        if self.writing is None:
            if master.must_store or world.now - self.written_at > 2:
                self.writing = master.snapshot(world.now)
            return
        if world.now < world.api_away_until:
            self.writing = None
            return
        if world.status is not self.last_seen:
            world.processes.remove(self)
            return
        snapshot, self.writing = self.writing, None
        world.plans, world.status = dict(snapshot.plans), snapshot.status
        world.job.note_stored(world.status, world.plans)
        self.last_seen, self.written_at = snapshot.status, world.now
        if world.stormy and world.random.random() < 0.05:
            return  # The write took effect, and its reply was lost.
        master.take_notices(snapshot)
        master.stored(snapshot, world.now)
        self.deliver()
