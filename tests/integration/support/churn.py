"""Seeded writes of every kind, many of which depend on chance or on the time."""
import random
import time

from .datasets import contents
from .replicas import catch_up
from .waiting import wait_until

SCRIPT = ("redis.call('set', KEYS[1], redis.call('time')[2] .. math.random(), 'px', ARGV[1]) "
          "return redis.call('spop', KEYS[2])")
# s, h, l, m and z are keys of one type each, and k is any; f is a field or member; t is a TTL.
WRITES = """
    SET s v|SET s v PX t|SET s v PX t NX|SET s v XX KEEPTTL GET|PSETEX s t v|GETEX s PX t|GETEX s PERSIST|GETDEL s
    APPEND s v|SETRANGE s n v|SETBIT s n 1|MSET s v s v|MSETEX 2 s v s v PX t|MSETEX 1 s v XX KEEPTTL|BITOP XOR s s s
    INCR c|INCRBYFLOAT c 0.25|PEXPIRE k t|PEXPIRE k t GT|PEXPIRE k t NX|PERSIST k|DEL k|UNLINK k k|RENAME h h
    COPY z z REPLACE|MOVE k 1|HSET h f v f v|HSETNX h f v|HINCRBY h count n|HINCRBYFLOAT h count 0.5|HDEL h f
    HPEXPIRE h t FIELDS 2 f count|HPEXPIRE h t LT FIELDS 1 f|HPERSIST h FIELDS 1 f|HSETEX h PX t FIELDS 2 f v f v
    HSETEX h FNX PX t FIELDS 1 f v|HSETEX h KEEPTTL FIELDS 1 f v|HGETEX h PX t FIELDS 1 f|HGETDEL h FIELDS 1 f
    RPUSH l v v|LPUSH l f|LPOP l|LMOVE l l LEFT RIGHT|LMPOP 2 l l RIGHT COUNT 2|LTRIM l 1 -1|SORT m ALPHA STORE l
    SADD m f f f|SPOP m|SPOP m 2|SMOVE m m f|SUNIONSTORE m m m|ZADD z n f n f|ZINCRBY z 0.1 f|ZPOPMIN z|ZMPOP 1 z MAX
    ZUNIONSTORE z 2 z z|ZREMRANGEBYRANK z 0 0|EVAL script 2 s m t
"""
TEMPLATES = [template.split() for line in WRITES.splitlines() if line for template in line.split("|")]
SHORT_TTL_MS, LONG_TTL_MS = 60, 3_600_000
KEYS_OF_A_TYPE = 30


class Churn:
    def __init__(self, seed, without=()):
        self.random = random.Random(seed)
        self.templates = [template for template in TEMPLATES if template[0] not in without]

    def _word(self, word):
        pick = self.random
        if word in "shlmzck":
            return f"{pick.choice('shlmzc') if word == 'k' else word}:{pick.randrange(KEYS_OF_A_TYPE)}"
        if word == "t":
            return pick.randint(1, SHORT_TTL_MS) + pick.choice([0, LONG_TTL_MS])
        if word == "v":
            return pick.randbytes(pick.choice([0, 5, 5, 20, 200]))
        return {"f": f"f{pick.randrange(6)}", "n": pick.randrange(100), "script": SCRIPT}.get(word, word)

    def _write(self):
        return [self._word(word) for word in self.random.choice(self.templates)]

    def commands(self, count):
        for _ in range(count):
            roll = self.random.random()
            if roll < 0.02:
                yield "SELECT", self.random.randrange(3)
            elif roll < 0.07:
                yield from [("MULTI",), self._write(), self._write(), self._write(), ("EXEC",)]
            elif roll < 0.0705:
                yield "SWAPDB", 0, 2
            else:
                yield self._write()

    def ballast(self, count, size):
        """Strings that make a small server evict."""
        for _ in range(count):
            yield "SET", f"ballast:{self.random.randrange(10**6)}", self.random.randbytes(size)


def _sizes(server):
    wire = server.wire()
    return wire.pipeline(command for db in range(16) for command in (("SELECT", db), ("DBSIZE",)))[1::2]


def assert_converged(primary, *replicas):
    """Once the short TTLs are over. Due keys count in the sizes, so a replica that only hides one differs."""
    time.sleep(2 * SHORT_TTL_MS / 1000)

    def is_settled():
        expected, sizes = contents(primary), _sizes(primary)
        catch_up(primary, *replicas)
        found = [(contents(replica), _sizes(replica)) for replica in replicas]
        if (contents(primary), _sizes(primary)) != (expected, sizes) or sum(sizes) != len(expected):
            return False
        for held, held_sizes in found:
            differences = {key: (expected.get(key), held.get(key)) for key in expected.keys() | held.keys()
                           if expected.get(key) != held.get(key)}
            assert not differences, list(differences.items())[:3]
            assert held_sizes == sizes
        return True
    wait_until(is_settled, "the primary to stand still")
