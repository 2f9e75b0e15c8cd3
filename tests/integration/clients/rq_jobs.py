"""Runs jobs through RQ, with a retry and a delay. The argument is the server's port."""
import sys
import time
from datetime import timedelta

from redis import Redis
from rq import Queue, Retry, SimpleWorker, get_current_job
from rq.scheduler import RQScheduler


def count(name: str, failures: int = 0) -> int:
    runs = int(get_current_job().connection.incr(name))
    if runs <= failures:
        raise RuntimeError("not yet")
    return runs


def main(port: int) -> None:
    queue = Queue(connection=Redis(port=port))
    jobs = [queue.enqueue("rq_jobs.count", "plain", retry=Retry(max=3)),
            queue.enqueue("rq_jobs.count", "flaky", 2, retry=Retry(max=3)),
            queue.enqueue_in(timedelta(seconds=1), "rq_jobs.count", "later")]
    scheduler = RQScheduler([queue], connection=queue.connection)
    scheduler.acquire_locks()
    while not jobs[2].is_finished:
        scheduler.enqueue_scheduled_jobs()
        SimpleWorker([queue], connection=queue.connection).work(burst=True, logging_level="CRITICAL")
        time.sleep(0.1)
    assert [job.return_value(refresh=True) for job in jobs] == [1, 3, 1]
    assert len(jobs[0].results()) == 1
    print("done")


if __name__ == "__main__":
    main(int(sys.argv[1]))
