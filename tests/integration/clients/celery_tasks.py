"""Runs tasks through Celery, with a retry, a delay and a chord. The argument is the server's port."""
import sys
import time

from celery import Celery, Task, chord
from celery.contrib.testing.worker import start_worker

URL = f"redis://127.0.0.1:{sys.argv[1]}"
app = Celery(broker=URL, backend=URL)
app.conf.worker_redirect_stdouts = False
app.conf.broker_transport_options = {"polling_interval": 0.1}


def fail_twice(task: Task) -> int:
    if task.request.retries < 2:
        raise task.retry(countdown=0)
    return int(task.request.retries)


def read_clock() -> float:
    return time.time()


def count(results: list[float]) -> int:
    return len(results)


def main() -> None:
    flaky, clock, counter = app.task(fail_twice, bind=True), app.task(read_clock), app.task(count)
    with start_worker(app, pool="solo", perform_ping_check=False, shutdown_timeout=60):
        started = time.time()
        later = clock.apply_async(countdown=0.3)
        assert flaky.delay().get(timeout=60) == 2
        assert chord(clock.s() for _ in range(3))(counter.s()).get(timeout=60) == 3
        assert later.get(timeout=60) >= started + 0.3
    print("done")


if __name__ == "__main__":
    main()
