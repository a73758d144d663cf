import subprocess
import sys

# Another thread takes the signal. As when it comes just before the wait, it interrupts nothing.
PROGRAM = """
import os, signal, threading, time
from mapreduce.worker.children import Children

children, (requests, _) = Children(), os.pipe()
if children.fork() == 0:
    time.sleep(0.1)
    os._exit(3)
threading.Thread(target=threading.Event().wait, daemon=True).start()
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD})
print(next(children.ending_before_input(requests))[1])
"""


def test_a_childs_end_is_seen_even_if_its_signal_interrupts_no_read():
    ended = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, timeout=60)
    assert ended.stdout == b"3\n", ended.stderr
