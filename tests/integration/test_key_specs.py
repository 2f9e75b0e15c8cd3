"""Users, tracking and cluster mode all learn a command's keys and categories from its row, so rows must be exact."""
import pytest

from differential.dialects import Dialect
from differential.episodes import Episode
from support import Error


def rows(server):
    listed = server.wire().call("COMMAND")
    return {row[0]: row for row in [*listed, *(inner for row in listed for inner in row[9])]}


def key_specs(row):
    specs = [dict(zip(spec[::2], spec[1::2])) for spec in row[8]]
    return [(spec[b"begin_search"], spec[b"find_keys"], sorted(flag.text for flag in spec[b"flags"])) for spec in specs]


def key_range(row):
    return row[3:6]


def categories(row):
    return sorted(each.text for each in row[6])


@pytest.mark.parametrize("describe", [key_specs, key_range, categories])
def test_each_row_agrees_with_a_peer(ebb, start_peer, describe):
    peers = [rows(start_peer(name)) for name in ("valkey", "redis")]
    for name, row in rows(ebb).items():
        theirs = [describe(peer[name]) for peer in peers if name in peer]
        assert row[9] or name.endswith(b"|help") or not theirs or describe(row) in theirs, name


def test_keys_and_flags_of_requests_agree_with_a_peer(wire, start_peer):
    requests = [("COMMAND", "GETKEYSANDFLAGS", *command.words) for seed in range(15)
                for step in Episode(seed, [b""], Dialect().understands).steps for command in step]
    answers = zip(requests, wire.pipeline(requests), *(start_peer(name).wire().pipeline(requests)
                                                       for name in ("valkey", "redis")))
    # Where the peers disagree, one lacks the command or the request is garbled.
    assert [(request, ours) for request, ours, valkey, redis in answers
            if valkey == redis and not isinstance(valkey, Error) and ours != valkey
            and not isinstance(ours, Error)][:3] == []
