"""A request that runs while the task goes on."""

import os
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread, current_thread
from typing import Generic

from mapreduce.storage.store import Result

_running: set[Thread] = set()


class BackgroundRequest(Generic[Result]):
    def __init__(self, request: Callable[[], Result]) -> None:
        self._answer: Future[Result] = Future()
        self._thread = Thread(target=self._run, args=(request,), daemon=True)
        _running.add(self._thread)
        self._thread.start()

    def _run(self, request: Callable[[], Result]) -> None:
        try:
            self._answer.set_result(request())
        except BaseException as error:
            self._answer.set_exception(error)
        finally:
            _running.discard(self._thread)

    @property
    def is_done(self) -> bool:
        return self._answer.done()

    def wait(self) -> None:
        self._thread.join()

    def result(self) -> Result:
        """Raises what the request raised."""
        return self._answer.result()


def _wait_for_all() -> None:
    """A child would never get the answers, nor the locks that their threads held."""
    for thread in _running - {current_thread()}:
        if thread.is_alive():
            thread.join()


if hasattr(os, "fork"):  # The command line also reads stores on Windows.
    os.register_at_fork(before=_wait_for_all)
