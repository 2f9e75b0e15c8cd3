"""What a workload is made of. Each action returns a few words on the shape that it drew. A new feature gets one here.

They keep to what Ebb promises to do in slices: docs/limits.md names the commands that run whole.
"""
import time
from collections.abc import Callable

from .. import MIB
from .link import Command
from .world import KINDS, Collection, World, batches

Action = Callable[[World], str]
ACTIONS: dict[Action, int] = {}
WHOLE_READS = {
    "hash": ["HGETALL {}", "HKEYS {}", "HVALS {}"],
    "set": ["SMEMBERS {}", "SUNION {} {}", "SINTERCARD 2 {} {}", "SORT {} ALPHA LIMIT 0 100"],
    "zset": ["ZRANGE {} 0 -1 WITHSCORES", "ZREVRANGEBYSCORE {} +inf -inf", "ZINTERCARD 2 {} {}"],
    "list": ["LRANGE {} 0 -1", "SORT {} ALPHA"],
    "stream": ["XRANGE {} - +", "XREAD STREAMS {} 0"],
}
STORES = {"set": ["SUNIONSTORE made {} {}", "SDIFFSTORE made {} none"], "list": ["SORT {} ALPHA STORE made"],
          "zset": ["ZUNIONSTORE made 2 {} {}", "ZRANGESTORE made {} 0 -1"]}
RULES = ["JITTER 10% DEFAULT-TTL 2s", "MAX-TTL 1h", "QUOTA 12%", "QUOTA 20% RESERVE 10% POLICY lfu", "SLIDING 2s",
         "DEFAULT-TTL 1s ON-EXPIRE departed", "QUOTA 10% ON-EVICT departed", "ON-EVICT departed", "NO-COMPRESSION",
         "DEFAULT-TTL 3s REFRESH-AHEAD 2s SINGLE-FLIGHT 1ms", "QUOTA 10% PIN"]
MEMBER_TTLS = {"hash": ("HPEXPIREAT", "FIELDS"), "set": ("SPEXPIREAT", "MEMBERS"), "zset": ("ZPEXPIREAT", "MEMBERS")}
SMALL_COMMANDS = [
    "INCR n:{}", "APPEND a:{} text", "SETBIT b:{} 9999 1", "BITCOUNT b:{}", "PFADD h:{} a b c", "GEOADD g:{} 13 52 a",
    "GET key:{}", "GETEX key:{} EX 99", "HSET h{} a 1 b 2", "HEXPIRE h{} 1 FIELDS 1 a", "LPUSH l{} a b", "RPOP l{}",
    "ZINCRBY z{} 1 a", "SADD s{} 1 2", "XADD x{} MAXLEN 10 * a b", "SCAN {} COUNT 100", "RENAME key:{} renamed",
    "RANDOMKEY", "MEMORY USAGE key:{}", "OBJECT ENCODING key:{}", "SADDEX t{} 1 a b", "GET ruled:{}",
    "EBB INSPECT key:{}",
]


def action(weight: int) -> Callable[[Action], Action]:
    def add(function: Action) -> Action:
        ACTIONS[function] = weight
        return function
    return add


def shape(of: Collection) -> str:
    return f"{of.kind} of {of.count} x {of.element_bytes} bytes"


def on(template: str, target: Collection) -> Command:
    return template.format(target.key, target.key).split()


def whole_read(world: World, target: Collection) -> Command:
    return on(world.chance.choice([*WHOLE_READS[target.kind], "DUMP {}"]), target)


def scatter(world: World, target: Collection) -> None:
    """Writes all over a collection."""
    count = min(world.limit_bytes // 8 // (target.element_bytes + 40) + 1, 3000)
    for _ in range(min(count, 30)):
        world.link.run(world.additions(target, [world.chance.randrange(target.count) for _ in range(count // 30 + 1)]))


def await_saving(world: World, meanwhile: Callable[[], object]) -> None:
    while any(world.primary.info("persistence", field)
              for field in ("rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled")):
        meanwhile()


@action(8)
def write_strings(world: World) -> str:
    world.link.run(world.strings(world.between(MIB, world.limit_bytes // 2)))
    return ""


@action(2)
def expire_many(world: World) -> str:
    world.link.run(world.strings(world.limit_bytes // 4, "PXAT", int(time.time() * 1000) + 700))
    return ""


@action(5)
def build_collection(world: World) -> str:
    return shape(world.make_collection(world.chance.choice(KINDS)))


@action(3)
def time_members(world: World) -> str:
    target = world.collection(*MEMBER_TTLS)
    verb, noun = MEMBER_TTLS[target.kind]
    delay_ms = world.chance.choice((1500, 3_600_000))
    deadline_ms = int(time.time() * 1000) + delay_ms
    world.link.run((verb, target.key, deadline_ms, noun, len(some), *world.names_in(target, some))
                   for some in batches(target, range(0, target.count, world.between(1, 100))))
    return f"{delay_ms} ms, {shape(target)}"


@action(2)
def consume_stream(world: World) -> str:
    target = world.collection("stream")
    key, count = world.chance.choice((target.key, target.key, "departed")), world.between(10, 1000)
    read = f"XREADGROUP GROUP workers worker COUNT {count} STREAMS {key} >".split()
    world.link.run([("XGROUP", "CREATE", key, "workers", 0), *[read] * (target.count // count + 1)])
    ending = world.chance.choice(("XAUTOCLAIM {} workers other 0 0", "XGROUP DESTROY {} workers", "XINFO STREAM {}",
                                  "XGROUP DELCONSUMER {} workers worker", "XPENDING {} workers"))
    world.link.run([ending.format(key).split()])
    return f"{ending.format(key)}, {count} at a time, {shape(target)}"


@action(2)
def grow_string(world: World) -> str:
    size = world.between(1000, MIB)
    count = min(world.between(MIB, world.limit_bytes // 3) // size, 20_000)
    world.link.run([("DEL", "grown"), *[("APPEND", "grown", world.text(size))] * count, ("GET", "grown")])
    return f"{count} x {size} bytes"


@action(3)
def read_strings(world: World) -> str:
    first, count = world.chance.randrange(world.names + 1), world.between(1, 100)
    world.link.run(("MGET", *(f"key:{number}" for number in range(start, start + count)))
                   for start in range(first, min(first + 20_000, world.names), count))
    return f"{count} at a time"


@action(1)
def audit(world: World) -> str:
    world.link.run([("EBB", "AUDIT"), ("EBB", "HOTKEYS"), ("EBB", "CAPACITY"), ("MEMORY", "DOCTOR")])
    return ""


@action(3)
def run_small_commands(world: World) -> str:
    world.link.run(template.format(world.chance.randrange(world.names + 1000)).split()
                   for template in world.chance.choices(SMALL_COMMANDS, k=10_000))
    return ""


@action(2)
def run_transactions_and_scripts(world: World) -> str:
    body = "redis.call('SET', keys[1], args[1]) return redis.call('STRLEN', keys[1])"
    library = f"#!lua name=mixer\nredis.register_function('put', function(keys, args) {body} end)"
    world.link.run([("FUNCTION", "LOAD", "REPLACE", library)])
    for number in range(200):
        key, text = f"scripted:{number}", world.text(world.between(1, 20_000))
        world.link.run([("MULTI",), ("SET", key, text), ("EXPIRE", key, 60), ("EXEC",), ("FCALL", "put", 1, key, text),
                        ("EVAL", f"local keys, args = KEYS, ARGV {body}", 1, key, text)])
    return ""


@action(6)
def read_whole(world: World) -> str:
    target = world.collection()
    command = whole_read(world, target)
    world.link.run([command])
    return f"{command[0]}, {shape(target)}"


@action(2)
def list_keys(world: World) -> str:
    world.link.run([("KEYS", world.chance.choice(("*", "*77*")))])
    return ""


@action(4)
def read_slowly(world: World) -> str:
    target = world.collection()
    command = whole_read(world, target)
    for _ in range(world.between(1, 4)):
        world.slow_links.append(world.connect())
        world.slow_links[-1].post(command)
        scatter(world, target)
    while len(world.slow_links) > 4:
        link = world.slow_links.pop(0)
        if world.chance.random() < 0.5:
            link.run()
        link.close()
    return f"{command[0]}, {shape(target)}"


@action(4)
def copy_or_combine(world: World) -> str:
    target = world.collection()
    command = on(world.chance.choice([*STORES.get(target.kind, ()), "COPY {} made REPLACE"]), target)
    other = world.connect()
    other.post(command)
    if world.chance.random() < 0.5:
        scatter(world, target)
    other.run()
    other.close()
    return f"{command[0]}, {shape(target)}"


@action(2)
def restore(world: World) -> str:
    target = world.collection()
    payload = world.primary.call("DUMP", target.key)
    world.link.run([("RESTORE", "made", 0, payload, "REPLACE")] if payload else [])
    return shape(target)


@action(3)
def lose_collection(world: World) -> str:
    target = world.collection()
    trims = {"list": ["LTRIM {} 0 9"], "zset": ["ZREMRANGEBYRANK {} 10 -1"], "stream": ["XTRIM {} MAXLEN 10"]}
    command = on(world.chance.choice(["DEL {}", "PEXPIRE {} 1", "SET {} small", *trims.get(target.kind, ())]), target)
    world.link.run([command])
    world.collections.remove(target)
    return f"{command[0]}, {shape(target)}"


@action(4)
def save_or_rewrite(world: World) -> str:
    target = world.collection()
    command = world.chance.choice(("BGSAVE", "BGREWRITEAOF"))
    world.link.run([(command,)])
    await_saving(world, world.chance.choice((lambda: time.sleep(0.01), lambda: scatter(world, target),
                                             lambda: world.link.run(world.strings(MIB)))))
    return f"{command}, beside {shape(target)}"


@action(2)
def sync_replica(world: World) -> str:
    if world.replica:
        world.replica.kill()
    world.replica = world.start("--replicaof", "127.0.0.1", world.primary.port)
    world.link.run(world.strings(world.limit_bytes // 16))
    return ""


@action(1)
def restart(world: World) -> str:
    await_saving(world, lambda: time.sleep(0.01))
    world.link.run([("BGSAVE",)])
    await_saving(world, lambda: time.sleep(0.01))
    world.close_links()
    world.primary.kill()
    world.primary.launch()
    world.link = world.connect()
    return ""


@action(2)
def publish(world: World) -> str:
    audience = [world.connect() for _ in range(world.between(1, 300))]
    size, count = min(world.element_bytes(), MIB), world.between(1, 6)
    for link in audience:
        link.run([("HELLO", 3), ("CLIENT", "TRACKING", "ON", "BCAST", "PREFIX", "tracked"), ("SUBSCRIBE", "news")])
    audience[0].run([("PSUBSCRIBE", "__key*")])
    world.link.run([("PUBLISH", "news", world.text(size)), ("SET", "tracked", 1)] * count)
    for link in audience:
        if size * count * len(audience) < 50 * MIB:
            link.run()
        link.close()
    return f"{count} x {size} bytes to {len(audience)}"


@action(1)
def track_keys(world: World) -> str:
    link = world.connect()
    link.run([("HELLO", 3), ("CLIENT", "TRACKING", "ON"), *(("EXISTS", f"key:{number}") for number in range(30_000))])
    world.slow_links.append(link)
    return ""


@action(2)
def pipeline_without_reading(world: World) -> str:
    link, size = world.connect(), world.between(100, 50_000)
    link.post(*[("SET", "piped", world.text(size)), ("GET", "piped")] * min(world.limit_bytes // 8 // size, 20_000))
    link.run()
    link.close()
    return f"{size} bytes"


@action(5)
def change_rules(world: World) -> str:
    rule = world.chance.choice(RULES)
    world.primary.call("EBB", "RULE", "SET", "ruled:", *rule.split())
    world.link.run(world.strings(world.limit_bytes // 4, prefix="ruled"))
    return rule


@action(2)
def flush(world: World) -> str:
    command = world.chance.choice(("FLUSHALL", "SWAPDB 0 1", "EBB DROP key:", "EBB DROP ruled:"))
    world.link.run([command.split()])
    if not command.startswith("EBB"):
        world.collections.clear()
    return command
