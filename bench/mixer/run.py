"""Runs workloads, and keeps the worst that each action did to each server."""
import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import redis

from .. import BenchError
from ..server import Server
from .actions import ACTIONS
from .world import World

ACTIONS_PER_SEED = 40


@dataclass(frozen=True)
class Reading:
    seed: int
    number: int
    action: str
    shape: str
    role: str
    peak: float  # over maxmemory
    step_ms: float
    cause: str

    def __str__(self) -> str:
        shape = f" ({self.shape})" if self.shape else ""
        return f"{self.role}, seed {self.seed}, action {self.number}: {self.action}{shape}"


@dataclass
class Findings:
    readings: list[Reading] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def peak(self, role: str) -> float:
        return max((each.peak for each in self.readings if each.role == role), default=0)

    def step_ms(self, role: str) -> float:
        return max((each.step_ms for each in self.readings if each.role == role), default=0)

    def report(self, most: int = 12) -> str:
        """The worst reading of each action, for those that were worst."""
        peaks = {(each.role, each.action): each for each in sorted(self.readings, key=lambda each: each.peak)}
        steps = {(each.role, each.cause): each for each in sorted(self.readings, key=lambda each: each.step_ms)}
        return "\n".join([
            f"{sum(each.role == 'primary' for each in self.readings)} actions", "Peak memory over maxmemory:",
            *(f"  {each.peak:6.3f}  {each}" for each in sorted(peaks.values(), key=lambda each: -each.peak)[:most]),
            "Longest step of CPU time, in ms:",
            *(f"  {each.step_ms:6.1f}  {each.cause}; {each}"
              for each in sorted(steps.values(), key=lambda each: -each.step_ms)[:most]),
            *(f"Failed: {failure}" for failure in self.failures)])


def take_reading(server: Server, limit_bytes: int) -> tuple[float, float, str]:
    step_ms, cause = server.info("stats", "longest_step_usec") / 1000, server.info("stats", "longest_step_cause")
    server.call("CONFIG", "RESETSTAT")
    return server.take_peak_bytes() / limit_bytes, step_ms, cause


def run_seed(seed: int, limit_bytes: int, action_count: int = ACTIONS_PER_SEED) -> Iterator[Reading]:
    """The seed fixes what is sent. What is evicted, and when background work runs, are the server's to decide."""
    with contextlib.ExitStack() as cleanup:
        world = World(seed, limit_bytes, cleanup)
        fill_bytes = int(limit_bytes * world.chance.choice((0.7, 1, 1)))
        world.link.run(("SET", f"fill:{number}", world.text(2000), "EX", 3600) for number in range(fill_bytes // 2000))
        for number, action in enumerate(world.chance.choices(list(ACTIONS), list(ACTIONS.values()), k=action_count)):
            world.chance.seed(f"{seed}:{number}")  # as an action may draw for as long as a save takes
            try:
                shape = action(world)
                world.await_replica()
            except Exception as error:
                error.add_note(f"in seed {seed}, action {number}: {action.__name__}; {world}")
                error.add_note(world.primary.log_tail())
                if world.replica:
                    error.add_note(f"and its replica:\n{world.replica.log_tail()}")
                raise
            for role, server in (("primary", world.primary), ("replica", world.replica)):
                if server:
                    yield Reading(seed, number, action.__name__, shape, role, *take_reading(server, limit_bytes))


def run_for(seconds: float, first_seed: int, limit_bytes: int,
            observe: Callable[[Reading], object] = lambda reading: None) -> Findings:
    """A failure ends only its seed."""
    findings, end_s, seed = Findings(), time.monotonic() + seconds, first_seed
    while time.monotonic() < end_s:
        try:
            for reading in run_seed(seed, limit_bytes):
                findings.readings.append(reading)
                observe(reading)
                if time.monotonic() > end_s:
                    break
        except (BenchError, OSError, redis.RedisError) as error:
            findings.failures.append("\n".join([repr(error), *getattr(error, "__notes__", ())]))
        seed += 1
    return findings
