"""The values that stand for the lower-case words of a form."""
import hashlib
from random import Random

FAR_S = 4_000_000_000  # every absolute deadline to come is past this, and every relative one before it
KEYS = {kind: [f"{kind}:{number}" for number in range(3)] for kind in ("string", "list", "set", "hash", "zset")}
ALL_KEYS = [key for keys in KEYS.values() for key in keys] + [""]
LIMITS = [2**31 - 1, -2**31, 2**32, 2**63 - 1, -2**63 + 1, -2**63]
TEXTS = ["", "0", "-1", "007", "10", "70000", "2.5", "1e3", " 1", "word", "a\r\n\0b", b"\xff\xfe", *LIMITS]
SCORES = ["-inf", "+inf", 0, 1, 2, 3, -1, 0.5, 2.25, "1e3", 1800000000123]
NONSENSE = ["", "x", "-1", "0", "1", "2", "1.5", "+1", "01", "nan", "inf", "(", "[", "-", 2**63 - 1, -2**63, 2**63,
            "string:0", "list:0", "absent"]
SCRIPTS = ["return {KEYS[1], ARGV[1], #KEYS, #ARGV}", "return redis.call('get', KEYS[1])", "return 1.9, 2",
           "return redis.call('incr', KEYS[1])", "return {1, false, nil, 3}", "return redis.error_reply('MINE x')",
           "return redis.status_reply('FINE')", "return true", "return {double = 0.5}", "return {map = {a = 1}}"]


class Arguments:
    """`variety` is the number of different members, which decides how large collections grow."""

    def __init__(self, seed, variety, payloads):
        self.random = Random(seed)
        self.variety = variety
        self.payloads = payloads
        self.newest_ms = 0
        self.numbers_only = self.chance(0.25)
        # All different, and further apart than a run is long, so that GT and LT never turn on a millisecond.
        self.ttls_s = iter(range(10**5, 10**9, 10**5))

    def pick(self, options):
        return options[int(self.random.random() * len(options))]

    def chance(self, share):
        return self.random.random() < share

    def below(self, limit):
        return int(self.random.random() * limit)

    def times(self):
        return 1 + self.below(self.variety // 3) if self.chance(0.1) else self.pick([1, 1, 2, 3])

    def key(self):
        return "absent" if self.chance(0.05) else self.pick(ALL_KEYS)

    def target(self):
        return self.pick(ALL_KEYS) if self.chance(0.3) else "out"

    def _key_of(self, kind):
        return self.key() if self.chance(0.06) else self.pick(KEYS[kind])

    def string(self):
        return self._key_of("string")

    def list(self):
        return self._key_of("list")

    def set(self):
        return self._key_of("set")

    def hash(self):
        return self._key_of("hash")

    def zset(self):
        return self._key_of("zset")

    def db(self):
        return self.pick([0, 0, 0, 1])

    def text(self):
        if self.variety > 100 and self.chance(0.03):
            return "long" * self.pick([20, 100, 3000, 9000] if self.chance(0.2) else [20])
        return self.pick(TEXTS)

    def member(self):
        number = self.below(self.variety)
        if self.numbers_only or number % 3 == 0:
            return number
        return "" if number == 1 else f"m{number}" + "x" * 600 * (number % 197 == 196)

    def pattern(self):
        return self.pick(["*", "*", "m*", "*1", "?", "[a-m]*", "*[^0]", "s*:?", "\\m2", "[", "", "list:1"])

    def count(self):
        return self.pick([0, 1, 2, 3, self.below(self.variety)])

    def index(self):
        return self.pick(LIMITS) if self.chance(0.03) else self.pick([1, -1]) * self.count()

    def integer(self):
        return self.pick([self.pick(LIMITS), self.below(20), -self.below(300)])

    def fraction(self):
        return self.pick(["0.5", "-2.25", "3", "1e2", "0.1", "0", "inf"])

    def offset(self):
        return self.pick([self.below(20), self.below(self.variety * 50)])

    def bits(self):
        return self.pick(["u1", "u5", "u8", "u63", "i1", "i8", "i13", "i32", "i64"])

    def position(self):
        return self.pick([self.below(200), f"#{self.below(9)}"])

    def score(self):
        return self.pick(SCORES) if self.chance(0.3) else self.below(self.variety)

    def bound(self):
        return self.pick(["", "("]) + str(self.score())

    def name(self):
        return self.pick(["-", "+", f"({self.member()}", f"[{self.member()}"])

    def weight(self):
        return self.pick([1, 2, 0.5, 0, -1])

    def longitude(self):
        return self.pick([self.random.uniform(-180, 180), self.random.uniform(13, 14), self.random.uniform(179, 180)])

    def latitude(self):
        return self.pick([self.random.uniform(-86, 86), self.random.uniform(38, 39), self.random.uniform(84, 85)])

    def reach(self):
        return self.pick([0, self.below(100), self.below(30_000), 10**7])

    def unit(self):
        return self.pick(["KM", "KM", "MI", "M", "FT"])

    def stream(self):
        return self.pick(["list:0", "absent"]) if self.chance(0.04) else self.pick(["events", "events", "jobs"])

    def group(self):
        return self.pick(["g1", "g1", "g1", "g2", "g2", ""])

    def consumer(self):
        return self.pick(["ann", "bob", "cy"])

    def new_id(self):
        self.newest_ms += self.pick([0, 1, 1, 1])
        return self.pick([self.newest_ms, f"{self.newest_ms}-*", f"{self.newest_ms}-*"])

    def old_id(self):
        ms = self.pick([self.below(self.newest_ms + 2), max(self.newest_ms - self.below(6), 0)])
        return self.pick([ms, f"{ms}-0", f"{ms}-{self.below(2)}"])

    def edge(self):
        return self.pick(["-", "+", self.old_id(), f"({self.old_id()}"])

    def short(self):
        return self.pick(TEXTS)

    def seconds(self):
        return self.pick([0, -1, 2**63 - 1]) if self.chance(0.1) else next(self.ttls_s) * 7919 % 10**9

    def milliseconds(self):
        seconds = self.seconds()
        return seconds if seconds == 2**63 - 1 else seconds * 1000

    def moment(self):
        return 1 if self.chance(0.1) else FAR_S + self.below(4)

    def moment_ms(self):
        return self.moment() * 1000 + self.pick([0, 1, 499, 500])

    def payload(self):
        return self.pick(self.payloads)

    def channel(self):
        return self.pick(["news", "m1", "list:1", ""])

    def script(self):
        return self.pick(SCRIPTS)

    def digest(self):
        return hashlib.sha1(self.script().encode()).hexdigest()
