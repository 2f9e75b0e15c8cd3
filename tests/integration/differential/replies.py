"""What counts as the same reply, where the bytes need not be: order, chance, the clock and a server's own figures."""
from support import Error, Map, Push, Set, Status

from .arguments import FAR_S

SLACK_S = 600  # between the moments at which the two servers run a command


def _items(reply):
    if isinstance(reply, Map):
        return [item for pair in reply.pairs for item in pair]
    return reply.items if isinstance(reply, Set) else reply if isinstance(reply, list) else None


def _in_any_order(reply, width=1):
    items = _items(reply)
    return reply if items is None else (type(reply), sorted(zip(*[iter(items)] * width)))


def _pairs_in_any_order(reply):
    return _in_any_order(reply, 2)


def _shape(reply):
    items = _items(reply)
    return type(reply) if items is None else (type(reply), [_shape(item) for item in items])


def _scanned(words):
    """Only a scan that is asked for everything has one answer."""
    capitals = [word.upper() for word in words]
    counts = [word for before, word in zip(capitals, words[1:]) if before == b"COUNT"]
    if words[1 + (words[0] != b"SCAN")] != b"0" or counts != [b"100000"]:
        return type
    if words[0] not in (b"HSCAN", b"ZSCAN") or {b"NOVALUES", b"NOSCORES"} & set(capitals):
        return lambda reply: (reply[0], _in_any_order(reply[1]))
    value_of = float if words[0] == b"ZSCAN" else bytes  # the scores of a large set come with more digits
    return lambda reply: (reply[0], sorted(zip(reply[1][::2], map(value_of, reply[1][1::2]))))


def stream_view(name, reply, hidden=()):
    """Without times, the shape of the index, and the `hidden` fields of XINFO."""
    items = _items(reply)
    if items is None:
        return reply
    if name == b"XINFO" and (isinstance(reply, Map) or items[:1] in ([b"length"], [b"name"])):
        timed = (b"radix-tree-keys", b"radix-tree-nodes", b"idle", b"inactive", b"seen-time", b"active-time",
                 b"pids-tracked", b"iids-tracked", *hidden)
        return type(reply), sorted((field, stream_view(name, value, hidden))
                                   for field, value in zip(items[::2], items[1::2]) if field not in timed)
    if isinstance(reply, Map):  # one that passes through a Lua table comes back in any order
        return Map, sorted(repr(stream_view(name, list(pair))) for pair in dict(reply.pairs).items())
    if len(items) in (3, 4) and isinstance(items[0], bytes) and all(isinstance(item, int) for item in items[-2:]):
        items = [*items[:-2], min(items[-2], 0) if name == b"XPENDING" else 0, items[-1]]
    return type(reply), [stream_view(name, item, hidden) for item in items]


_VIEWS = {name.encode(): view for view, names in [
    (_in_any_order, "KEYS HKEYS HVALS SMEMBERS SINTER SUNION SDIFF PUBSUB|CHANNELS PUBSUB|SHARDCHANNELS COMMAND|LIST"),
    (_pairs_in_any_order, "HGETALL CONFIG|GET"),
    (_shape, "SPOP SRANDMEMBER HRANDFIELD ZRANDMEMBER RANDOMKEY TIME"),
    (type, "DUMP INFO HELLO LASTSAVE MODULE|LIST CLIENT|ID CLIENT|INFO CLIENT|LIST COMMAND|COUNT COMMAND|INFO "
           "COMMAND| COMMAND|DOCS MEMORY|USAGE OBJECT|IDLETIME OBJECT|REFCOUNT OBJECT|ENCODING"),
] for name in names.split()}
_TICKS_PER_SECOND = {b"TTL": 1, b"PTTL": 1000, b"EXPIRETIME": 1, b"PEXPIRETIME": 1000}


def _are_close(ours, theirs, name):
    """A deadline that was given as a moment must be exact; one that was counted from the clock cannot be."""
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(_are_close(*pair, name) for pair in zip(ours, theirs))
    if not (isinstance(ours, int) and isinstance(theirs, int)) or min(ours, theirs) < 0:
        return ours == theirs
    ticks = _TICKS_PER_SECOND[name]
    is_exact = name.endswith(b"TIME") and 0 <= theirs // ticks - FAR_S < 10
    return abs(ours - theirs) <= (0 if is_exact else SLACK_S * ticks)


def subscription_view(replies):
    """Releases differ on whether a client's message to itself comes before the reply to its PUBLISH."""
    messages, others = [], []
    for reply in replies:
        if isinstance(reply, Push) and reply.items[0].endswith(b"message"):
            messages.append(reply)
        else:
            is_names = isinstance(reply, list) and all(isinstance(item, bytes) for item in reply)
            others.append(sorted(reply) if is_names else reply)
    return messages, others


def are_alike(words, ours, theirs):
    name = words[0]
    if isinstance(ours, (Error, Status)) or isinstance(theirs, (Error, Status)):
        return ours == theirs
    if name.removeprefix(b"H") in _TICKS_PER_SECOND:
        return _are_close(ours, theirs, name.removeprefix(b"H"))
    if name.startswith(b"X"):
        return repr(stream_view(name, ours)) == repr(stream_view(name, theirs))
    subcommand = b"|".join([*words, b""][:2]).upper()
    view = _scanned(words) if name.endswith(b"SCAN") else _VIEWS.get(name, _VIEWS.get(subcommand))
    # repr tells 1 from 1.0 and from True, as == does not.
    return repr(view(ours)) == repr(view(theirs)) if view else repr(ours) == repr(theirs)
