import time


def wait_until(condition, what, timeout=60):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting, after {timeout} s, for {what}"
        time.sleep(0.05)
    return value
