"""Each slot's parent. It forks a fresh slot when asked, and says how each one ended.

It runs no user code and no gRPC, so it can always fork, and always end a slot and everything that
the slot started, even when the agent has been killed.
"""

import contextlib
import os
import signal
import socket
import struct
import traceback
from typing import NoReturn

from mapreduce.protocol.settings import WorkerSettings
from mapreduce.worker import stalls
from mapreduce.worker.children import Children, signal_process_group
from mapreduce.worker.slot_process import run_slot
from mapreduce.worker.slot_share import take_share

START, INTERRUPT, ASK_WHERE, KILL = b"s", b"i", b"w", b"k"
EXIT_CODE = struct.Struct("!i")


def fork_slot_parents(settings: WorkerSettings, node: str) -> list[socket.socket]:
    channels: list[socket.socket] = []
    for slot in range(settings.slots):
        ours, theirs = socket.socketpair()
        channels.append(ours)
        if os.fork() == 0:
            for channel in channels:
                channel.close()
            try:
                _serve(theirs, settings, node, slot)
            finally:
                os._exit(0)
        theirs.close()
    return channels


def _serve(agent: socket.socket, settings: WorkerSettings, node: str, number: int) -> None:
    slots: set[int] = set()
    children = Children()
    # The kernel hangs up on a stopped process whose parent dies, and slots would then be left.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # Inherited, so that a slot is deaf to it until it has its handler.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        while True:
            for pid, code in children.ending_before_input(agent.fileno()):
                slots.remove(pid)
                signal_process_group(pid, signal.SIGKILL)
                with contextlib.suppress(OSError):
                    agent.send(EXIT_CODE.pack(code))
            request, descriptors, _, _ = socket.recv_fds(agent, 1, 3)
            if not request:
                return
            if request == START:
                pid = children.fork() or _become_slot(agent, descriptors, settings, node, number)
                with contextlib.suppress(OSError):
                    os.setpgid(pid, pid)
                slots.add(pid)
                for descriptor in descriptors:
                    os.close(descriptor)
            elif request in (INTERRUPT, ASK_WHERE):
                for pid in slots:
                    os.kill(pid, signal.SIGINT if request == INTERRUPT else stalls.SIGNAL)
            else:
                for pid in slots:
                    signal_process_group(pid, signal.SIGKILL)
    finally:
        for pid in slots:
            signal_process_group(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _become_slot(
    agent: socket.socket, descriptors: list[int], settings: WorkerSettings, node: str, number: int
) -> NoReturn:
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        agent.close()
        control, permits, output = descriptors
        os.set_inheritable(permits, False)
        os.set_inheritable(control, False)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        take_share(settings, number)
        run_slot(socket.socket(fileno=control), socket.socket(fileno=permits), settings, node)
    except BaseException:
        traceback.print_exc()
    os._exit(1)
