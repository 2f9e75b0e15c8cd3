"""How often each eviction policy misses."""
import functools
import itertools
import lzma
import random
from pathlib import Path

from .. import MIB, BenchError
from ..contenders import EBB, VALKEY
from ..load import replay
from ..scenario import Bars, Run, Scenario
from ..server import peak

LIMIT_BYTES = 32 * MIB
VALUE_BYTES = 2000
CAPACITY = LIMIT_BYTES // VALUE_BYTES
POLICIES = {EBB.variant("adaptive", "--maxmemory-policy", "allkeys-adaptive"): 1,
            **{server.variant(policy.upper(), "--maxmemory-policy", f"allkeys-{policy}"): 1
               for server, policy in ((EBB, "lru"), (VALKEY, "lru"), (VALKEY, "lfu"))}}


def skewed(count: int, keys: int, seed: int) -> list[int]:
    weights = itertools.accumulate(rank ** -0.9 for rank in range(1, keys + 1))
    return random.Random(seed).choices(range(keys), cum_weights=list(weights), k=count)


def lines(keys: list[int]) -> bytes:
    return b"".join(b"%d %d\n" % (VALUE_BYTES, key) for key in keys)


@functools.cache
def workloads(count: int) -> dict[str, bytes]:
    keys = 10 * CAPACITY
    popular, once = skewed(count, keys, seed=1), itertools.count(keys)
    generator = random.Random(2)
    sizes = [int(50 * 1000 ** generator.random()) for _ in range(keys)]
    return {
        "Skewed": lines(popular),
        "Skewed, with scans": lines([next(once) if 5 * index // count in (1, 3) else key
                                     for index, key in enumerate(popular)]),
        "Popularity shifts": lines([key + keys * (3 * index // count) for index, key in enumerate(popular)]),
        "A loop": lines([index % (CAPACITY * 3 // 2) for index in range(count // 2)]),
        "Sizes from 50 B to 50 KB": b"".join(b"%d %d\n" % (sizes[key], key) for key in skewed(count, keys // 4, 3)),
    }


def replay_all(run: Run, accesses: dict[str, bytes]) -> None:
    peak_bytes = 0.0
    for label, text in accesses.items():
        with run.start(limit_bytes=LIMIT_BYTES) as server, server.watch_memory() as readings:
            run.record(f"{label}, misses", replay(server, text), "%")
        peak_bytes = max(peak_bytes, peak(readings))
    run.record("Peak RSS", peak_bytes / MIB, "MB")


def hits(run: Run) -> None:
    """A client reads 32 keys at a time and writes those that were missing, under a limit of 32 MB: about 16,000
    values of 2 KB. Each generated workload has 300,000 reads, of ten times as many keys as fit, by Zipf's law with an
    exponent of 0.9. Scans replace two fifths of them with keys that are read once; the shift replaces every key, twice.
    The loop makes 150,000 reads of one and a half times the keys that fit. A replay takes seconds, which is hard on
    Valkey's LRU: its clock ticks once a second."""
    replay_all(run, workloads(run.scaled(300_000)))


@functools.cache
def read_trace(path: Path, count: int) -> bytes:
    data = path.read_bytes()
    keys = [key for key in (lzma.decompress(data) if path.suffix == ".xz" else data).splitlines() if key][:count]
    if not keys:
        raise BenchError(f"{path.name} holds no keys")
    value_bytes = min(5 * LIMIT_BYTES // len(set(keys)), MIB // 8)
    return b"".join(b"%d %s\n" % (value_bytes, key) for key in keys)


def recorded_traces(run: Run) -> dict[str, bytes]:
    paths = sorted([*run.traces.glob("*.txt"), *run.traces.glob("*.txt.xz")]) if run.traces else []
    if not paths:
        raise BenchError("--traces has to name a folder with .txt or .txt.xz files")
    return {f"`{path.name.split('.')[0]}`": read_trace(path, run.scaled(1_000_000)) for path in paths}


def traces(run: Run) -> None:
    """The same client over recorded traces, up to a million reads of each. Values are sized so that a fifth of a
    trace's keys fit. `--traces` names a folder of `.txt` or `.txt.xz` files with one key a line. The traces shown
    are public ones, and not part of Ebb: `orm-busy` and `web07` by Jens Wilke of headissue GmbH (CC BY 4.0) and
    `scarab-recs` by Scarab Research, from Caffeine's simulator; `cloudphysics-io` by CloudPhysics, from libCacheSim."""
    replay_all(run, recorded_traces(run))


SCENARIOS = [
    Scenario("hits", "Hit ratio", hits, POLICIES, Bars("%", "% of reads that miss")),
    Scenario("traces", "Hit ratio on recorded traces", traces, POLICIES, needs="traces"),
]
