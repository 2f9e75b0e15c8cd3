"""Polling, so that no test depends on the speed of the machine."""
import time

PATIENCE_S = 30


def wait_until(condition, what=None, timeout_s=PATIENCE_S):
    """Calls condition until it returns something true, and returns that."""
    deadline = time.monotonic() + timeout_s
    pause_s = 0.001
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout_s} s for {what or condition}")
        time.sleep(pause_s)
        pause_s = min(pause_s * 2, 0.05)
    return result
