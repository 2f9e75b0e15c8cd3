"""The figures with which performance.md opens."""
from typing import NamedTuple


class Headline(NamedTuple):
    words: str
    scenario: str
    label: str  # of the figure


HEADLINES = [
    Headline("How late a key expires, p99", "lateness", "Lateness, p99"),
    Headline("A reader's p99 wait while a batch of keys expires", "storm", "Reader's wait, p99"),
    Headline("Longest wait while a huge hash is evicted", "big-keys", "Hash, eviction"),
    Headline("Peak RSS over `maxmemory`, as values grow", "ceiling", "Peak RSS over the limit"),
    Headline("Peak RSS over `maxmemory`, during a snapshot", "snapshot", "Strings: peak RSS over the limit"),
    Headline("RSS left after nine keys in ten expire", "shrink", "RSS left after 4 s"),
    Headline("Overhead of a key with a TTL", "density", "With a TTL"),
    Headline("Pipelined `SET EX`", "strings", "SET EX, pipelines of 32"),
    Headline("Pipelined `GET`", "strings", "GET, pipelines of 32"),
    Headline("`GET` without a pipeline", "strings", "GET, no pipeline"),
]
