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
# Those of Redis 8.8 for the other kinds of data: x is a stream, p a HyperLogLog and g a set of places; d is degrees.
NEWER_WRITES = """
    XADD x * f v|XADD x * f v f v|XADD x * f v|XADD x MAXLEN ~ 9 * f v|XADD x ACKED MAXLEN 5 * f v|XADD x IDMP f f * f v
    XGROUP CREATE x mail 0 MKSTREAM|XGROUP CREATE x mail $|XREADGROUP GROUP mail f COUNT 2 STREAMS x >|PEXPIRE x t
    XREADGROUP GROUP mail f NOACK COUNT 1 STREAMS x >|XREADGROUP GROUP mail f CLAIM 1 COUNT 2 STREAMS x >
    EVAL claim 1 x f|XGROUP DELCONSUMER x mail f|XTRIM x MAXLEN 3 DELREF|XGROUP SETID x mail 0
    EVAL settle 1 x XACK|EVAL settle 1 x XACKDEL DELREF IDS 1|EVAL settle 1 x XNACK FAIL IDS 1|XCFGSET x IDMP-MAXSIZE 3
    PFADD p v v v|PFADD p v|PFMERGE p p p|EVAL tally 1 p v|PFCOUNT p p|GEOADD g d d f d d f|GEOADD g XX d d f
    GEOSEARCHSTORE g g FROMLONLAT d d BYRADIUS 5000 km|GEORADIUS g d d 5000 km STOREDIST z|FCALL bump 1 c n
    FUNCTION LOAD REPLACE library|INCREX c BYINT n UBOUND 500 SATURATE PX t|INCREX c BYFLOAT 0.5|BITOP ONE s s s
    DELEX s IFNE v|SET s v IFNE v PX t|ZUNIONSTORE z 2 z m AGGREGATE COUNT
"""
# Runs a command on the oldest pending entry.
SETTLE = ("local oldest = redis.call('XPENDING', KEYS[1], 'mail', '-', '+', 1)[1] if not oldest then return end "
          "table.insert(ARGV, oldest[1]) return redis.call(ARGV[1], KEYS[1], 'mail', unpack(ARGV, 2))")
# Redis does not tell its replicas of a consumer that XAUTOCLAIM creates and gives nothing.
CLAIM = ("redis.call('XGROUP', 'CREATECONSUMER', KEYS[1], 'mail', ARGV[1]) "
         "return redis.call('XAUTOCLAIM', KEYS[1], 'mail', ARGV[1], 1, '-', 'COUNT', 2)")
# Alone, PFCOUNT would run on a replica too, and leave its result in that copy of the value.
TALLY = "redis.call('PFADD', KEYS[1], ARGV[1]) return redis.call('PFCOUNT', KEYS[1])"
LIBRARY = ("#!lua name=counters\nredis.register_function('bump', "
           "function(keys, args) return redis.call('INCRBYFLOAT', keys[1], args[1] + %d) end)")
SHORT_TTL_MS, LONG_TTL_MS = 60, 3_600_000
KEYS_OF_A_TYPE = 30


class Churn:
    def __init__(self, seed, without=(), newer=False):
        self.random = random.Random(seed)
        lines = (WRITES + NEWER_WRITES * newer).replace("\n", "|").split("|")
        self.templates = [words for words in map(str.split, lines) if words and words[0] not in without]

    def _word(self, word):
        pick = self.random
        if word in "shlmzckxpg":
            return f"{pick.choice('shlmzc') if word == 'k' else word}:{pick.randrange(KEYS_OF_A_TYPE)}"
        if word == "t":
            return pick.randint(1, SHORT_TTL_MS) + pick.choice([0, LONG_TTL_MS])
        if word == "d":
            return pick.uniform(-60, 60)
        if word == "library":
            return LIBRARY % pick.randrange(100)
        if word == "v":
            return pick.randbytes(pick.choice([0, 5, 5, 20, 200]))
        scripts = {"script": SCRIPT, "settle": SETTLE, "claim": CLAIM, "tally": TALLY}
        return {"f": f"f{pick.randrange(6)}", "n": pick.randrange(100), **scripts}.get(word, word)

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
