"""Every command, in the notation of grammar.py. A form that starts with "!" is never garbled.

The key `names` keeps equal scores, since ranges of names are undefined without them. The members of `numbers` have
weights that all differ, `ordered` is always a list, and `scratch` takes what is left to chance.
"""
FIELDS = "FIELDS #{member}"
TIMING = "EX seconds|PX milliseconds|EXAT moment|PXAT moment_ms"
COMPARISON = "(IFEQ|IFNE) text|(IFDEQ|IFDNE) 'e3ce369cf66c5c55'"  # the digest of "word"
CONDITION = "[NX|XX|GT|LT]"
END = "(LEFT|RIGHT)"
LIMIT = "[LIMIT count index]"
SCAN = "0 [MATCH pattern] COUNT 100000"
COMBINED = ("(1 zset [WEIGHTS weight]|2 zset (zset|set) [WEIGHTS weight weight]|#{zset}) "
            "[AGGREGATE (SUM|MIN|MAX|COUNT)]")
RANGE = f"(zset index index|zset bound bound BYSCORE {LIMIT}|'names' name name BYLEX {LIMIT}) [REV]"
SORTING = f"{LIMIT} [{{GET (#|weight:*|object:*->f|object:*->g|object:*|weight:*->|string:0)}}] [ASC|DESC] [ALPHA]"
SORTED = f"((list|set|zset)|('ordered'|'names') BY 'nosort'|'numbers' BY (weight:*|object:*->f)) {SORTING}"
PLACES = "('places'|'places'|'spots'|'list:0')"
AREA = f"{PLACES} (FROMMEMBER member|FROMLONLAT longitude latitude) (BYRADIUS reach unit|BYBOX reach reach unit)"
NEAREST = "[ASC|DESC] [COUNT count [ANY]]"
DETAILS = "[WITHCOORD] [WITHDIST] [WITHHASH]"
SKETCH = "('seen'|'seen'|'heard'|'all'|string)"
TIMEOUT = "0.002"
POLICY = "[KEEPREF|DELREF|ACKED]"
TRIM = "(MAXLEN|MINID) (old_id|= old_id|~ old_id [LIMIT (0|150)])"
IDLE = "(0|0|100000000)"

FAMILIES = {
    "strings": f"""
        SET string text [NX|XX|IFEQ text|{COMPARISON}] [GET] [{TIMING}|KEEPTTL]
        MSETEX #{{string text}} [NX|XX] [{TIMING}|KEEPTTL]
        DELEX string [{COMPARISON}]
        (SET|SETNX|GETSET|APPEND|DELIFEQ) string text
        (GET|GETDEL|DIGEST|STRLEN|INCR|DECR) string
        SETEX string seconds text
        PSETEX string milliseconds text
        GETEX string [{TIMING}|PERSIST]
        MGET {{string}}
        (MSET|MSETNX) {{string text}}
        (INCRBY|DECRBY) string integer
        INCRBYFLOAT string fraction
        INCREX string [BYINT integer|BYFLOAT fraction] [LBOUND integer] [UBOUND integer] [SATURATE] [{TIMING}|PERSIST]
        INCREX string [BYINT count] [UBOUND count] (EX seconds|PXAT moment_ms) ENX
        (GETRANGE|SUBSTR) string index index
        SETRANGE string offset text
        LCS 'left' 'right' [LEN] [IDX] [MINMATCHLEN count] [WITHMATCHLEN]
        !MSET 'left' text 'right' text""",
    "streams": f"""
        XADD stream [NOMKSTREAM] new_id ('f' short|'f' short|short short short short)
        XADD stream new_id 'f' short
        XADD stream {POLICY} {TRIM} new_id 'f' short
        (XLEN|XINFO STREAM|XINFO GROUPS) stream
        (XRANGE|XREVRANGE) stream edge edge [COUNT count]
        XREAD [COUNT count] STREAMS (stream (old_id|$|+)|stream stream old_id old_id)
        XDEL stream {{old_id}}
        (XDELEX stream|XACKDEL stream group) {POLICY} IDS #{{old_id}}
        XTRIM stream {TRIM} {POLICY}
        XSETID stream old_id [ENTRIESADDED (count|1000)] [MAXDELETEDID old_id]
        XGROUP CREATE stream group (0|$|old_id) [MKSTREAM] [ENTRIESREAD (0|1|-1)]
        XGROUP (SETID stream group (0|$|old_id)|(CREATECONSUMER|DELCONSUMER) stream group consumer|DESTROY stream 'g2')
        XREADGROUP GROUP group consumer [COUNT count] [NOACK] STREAMS (stream (>|0|old_id)|stream stream > >)
        XREADGROUP GROUP group consumer COUNT count [CLAIM 100000000] STREAMS stream >
        XACK stream group {{old_id}}
        XNACK stream group (SILENT|FAIL|FATAL) IDS #{{old_id}} [RETRYCOUNT count] [FORCE]
        XPENDING stream group [[IDLE {IDLE}] edge edge count [consumer]]
        XCLAIM stream group consumer {IDLE} {{old_id}} [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID old_id]
        XAUTOCLAIM stream group consumer {IDLE} edge [COUNT count] [JUSTID]
        XINFO (CONSUMERS stream group|STREAM stream FULL [COUNT count])
        (XCFGSET stream [IDMP-DURATION 5000] [IDMP-MAXSIZE count]|XIDMPRECORD stream consumer short old_id)
        !(COPY 'events' 'jobs' REPLACE|TYPE stream|SORT 'events'|OBJECT ENCODING stream)""",
    "bits": """
        SET string text
        SETBIT string offset (0|1)
        GETBIT string offset
        BITCOUNT string [index [index [BYTE|BIT]]]
        BITPOS string (0|1) [index [index [BYTE|BIT]]]
        BITOP ((AND|OR|XOR|DIFF|DIFF1|ANDOR|ONE) string {string}|NOT string string)
        BITFIELD string {GET bits position|(SET|INCRBY) bits position integer|OVERFLOW (WRAP|SAT|FAIL)}
        BITFIELD_RO string {GET bits position}""",
    "lists": f"""
        (LPUSH|RPUSH) list {{text}}
        (LPUSH|RPUSH|LPUSHX|RPUSHX) list {{member}}
        (LPOP|RPOP) list [count]
        LMPOP #{{list}} {END} [COUNT count]
        LMOVE list list {END} {END}
        RPOPLPUSH list list
        LLEN list
        LINDEX list index
        LSET list index text
        LINSERT list (BEFORE|AFTER) (text|member) text
        (LRANGE|LRANGE|LTRIM) list index index
        LREM list index (text|member)
        LPOS list (text|member) [RANK index] [COUNT count] [MAXLEN count]
        (BLPOP|BRPOP) {{list}} {TIMEOUT}
        BLMPOP {TIMEOUT} #{{list}} {END} [COUNT count]
        (BLMOVE list list {END} {END}|BRPOPLPUSH list list) {TIMEOUT}""",
    "sets": f"""
        SADD set {{member}}
        (SADD|SREM|SMISMEMBER) set {{member}}
        SISMEMBER set member
        (SCARD|SMEMBERS) set
        SMOVE set set member
        (SINTER|SUNION|SDIFF) {{set}}
        (SINTERSTORE|SUNIONSTORE|SDIFFSTORE) (set|target) {{set}}
        SINTERCARD #{{set}} [LIMIT count]
        SRANDMEMBER set [index]
        SSCAN set {SCAN}
        !COPY set 'scratch' REPLACE
        SPOP 'scratch' [count]""",
    "hashes": f"""
        (HSET|HMSET) hash {{member text}}
        HSETNX hash member text
        (HDEL|HMGET) hash {{member}}
        (HGET|HEXISTS|HSTRLEN) hash member
        (HLEN|HKEYS|HVALS|HGETALL) hash
        HINCRBY hash member integer
        HINCRBYFLOAT hash member fraction
        HRANDFIELD hash [index [WITHVALUES]]
        HSCAN hash {SCAN} [NOVALUES]""",
    "fields": f"""
        HSET hash {{member text}}
        (HINCRBY|HINCRBYFLOAT) hash member count
        (HEXPIRE hash seconds|HPEXPIRE hash milliseconds) {CONDITION} {FIELDS}
        (HEXPIREAT hash moment|HPEXPIREAT hash moment_ms) {CONDITION} {FIELDS}
        (HTTL|HPTTL|HEXPIRETIME|HPEXPIRETIME) hash {FIELDS}
        (HPERSIST|HGETDEL) hash {FIELDS}
        HGETEX hash [{TIMING}|PERSIST] {FIELDS}
        HSETEX hash [NX|XX] [FNX|FXX] [{TIMING}|KEEPTTL] FIELDS #{{member text}}""",
    "sorted sets": f"""
        ZADD zset {{score member}}
        ZADD zset [NX|XX] [GT|LT] [CH] ({{score member}}|INCR score member)
        !ZADD 'names' {{0 member}}
        ZINCRBY zset score member
        (ZREM|ZMSCORE) zset {{member}}
        (ZCARD zset|ZSCORE zset member)
        (ZRANK|ZREVRANK) zset member [WITHSCORE]
        ZRANGE {RANGE} [WITHSCORES]
        ZRANGESTORE (zset|target) {RANGE}
        (ZREVRANGE zset index index [WITHSCORES]|ZREMRANGEBYRANK zset index index)
        (ZRANGEBYSCORE|ZREVRANGEBYSCORE) zset bound bound [WITHSCORES] {LIMIT}
        (ZRANGEBYLEX|ZREVRANGEBYLEX) 'names' name name {LIMIT}
        (ZCOUNT|ZCOUNT|ZREMRANGEBYSCORE) zset bound bound
        (ZLEXCOUNT|ZLEXCOUNT|ZREMRANGEBYLEX) 'names' name name
        (ZPOPMIN|ZPOPMAX) zset [count]
        (ZMPOP|BZMPOP {TIMEOUT}) #{{zset}} (MIN|MAX) [COUNT count]
        (BZPOPMIN|BZPOPMAX) {{zset}} {TIMEOUT}
        ((ZUNION|ZINTER) {COMBINED}|ZDIFF #{{zset|set}}) [WITHSCORES]
        ((ZUNIONSTORE|ZINTERSTORE) (zset|target) {COMBINED}|ZDIFFSTORE target #{{zset|set}})
        ZINTERCARD #{{zset|set}} [LIMIT count]
        ZRANDMEMBER zset [index [WITHSCORES]]
        ZSCAN zset {SCAN} [NOSCORES]""",
    "geo": f"""
        !GEOADD {PLACES} [NX|XX] [CH] {{longitude latitude member}}
        (GEOPOS|GEOHASH) {PLACES} {{member}}
        GEODIST {PLACES} member member [unit]
        GEOSEARCH {AREA} {NEAREST} {DETAILS}
        GEOSEARCHSTORE 'out' {AREA} {NEAREST} [STOREDIST]
        (GEORADIUS|GEORADIUS_RO) {PLACES} longitude latitude reach unit {NEAREST} ({DETAILS}|STORE 'out')
        (GEORADIUSBYMEMBER|GEORADIUSBYMEMBER_RO) {PLACES} member reach unit {NEAREST} ({DETAILS}|STOREDIST 'out')""",
    "hyperloglog": f"""
        PFADD {SKETCH} [{{longitude}}]
        PFADD {SKETCH} {{member}}
        (PFCOUNT|PFMERGE) {SKETCH} [{SKETCH} [{SKETCH}]]
        (GET {SKETCH}|GET {SKETCH}|PFDEBUG (DECODE|DECODE|ENCODING|TODENSE) {SKETCH})""",
    "keys": f"""
        (DEL|UNLINK) key [key]
        (EXISTS|TOUCH) {{key}}
        (TYPE|DUMP|PERSIST|MEMORY USAGE) key
        OBJECT (ENCODING|FREQ|IDLETIME|REFCOUNT) key
        (RENAME|RENAMENX) key target
        (MOVE key db|COPY key target [DB db] [REPLACE])
        (EXPIRE key seconds|PEXPIRE key milliseconds) {CONDITION} {CONDITION}
        (EXPIREAT key moment|PEXPIREAT key moment_ms) {CONDITION}
        (TTL|PTTL|EXPIRETIME|PEXPIRETIME) key
        RESTORE target ((0|milliseconds) payload|moment_ms payload ABSTTL) [REPLACE] [IDLETIME count|FREQ count]
        (KEYS pattern|RANDOMKEY|DBSIZE|SCAN {SCAN} [TYPE ('string'|'list'|'set'|'hash'|'zset')])
        (WATCH {{key}}|UNWATCH)""",
    "sorting": f"""
        SORT {SORTED} [STORE target]
        SORT_RO {SORTED}
        (RPUSH list|SADD set) {{member}}""",
    "databases": """
        (SELECT db|SWAPDB db db)
        (MOVE key db|WATCH key)
        (SET string text|RPUSH list text|(FLUSHDB|FLUSHALL) [ASYNC|SYNC]|DBSIZE)""",
    "scripts": """
        ((EVAL|EVAL_RO) script|(EVALSHA|EVALSHA_RO) digest) (0|#{string}) [{text}]
        SCRIPT (LOAD script|EXISTS {digest}|SHOW digest|FLUSH [ASYNC|SYNC]|KILL)""",
    "server": """
        (PING [text]|ECHO text|TIME|LASTSAVE|INFO 'server'|EXEC|DISCARD)
        AUTH [DEFAULT|'default'] text
        !(ACL (WHOAMI|USERS)|MODULE LIST|FUNCTION (LIST|FLUSH [ASYNC|SYNC|text])|ASKING|CLUSTER INFO)
        CLIENT (ID|INFO|LIST|GETNAME|SETNAME text|SETINFO (LIB-NAME|LIB-VER) text|(NO-EVICT|NO-TOUCH) (ON|OFF))
        !CLIENT (UNPAUSE|UNBLOCK 99999999 [TIMEOUT|ERROR|text]|KILL ID (99999999|0)|TRACKING OFF|PAUSE (0|-1|'x'))
        !CONFIG (GET ('maxmemory-samples'|'lfu-*'|'x')|SET 'maxmemory-samples' (1|9|0|'x')|RESETSTAT|REWRITE)
        (SLOWLOG (GET [index]|LEN|RESET)|LATENCY (LATEST|HISTORY text|RESET [text])|MEMORY PURGE)
        COMMAND (COUNT|INFO 'x'|DOCS 'x')
        !COMMAND LIST FILTERBY PATTERN ('zrev*'|'getr*'|'x')
        (PUBLISH|SPUBLISH) channel text""",
}

# Sent between a subscription and its end.
PUBSUB = """
    (SUBSCRIBE|SSUBSCRIBE) channel [channel]
    PSUBSCRIBE ('n*'|'?1'|'[k-l]*') ['n*']
    (UNSUBSCRIBE|SUNSUBSCRIBE) channel [channel]
    PUNSUBSCRIBE ('n*'|'?1')
    (PUBLISH|SPUBLISH) channel text
    PUBSUB ((CHANNELS|SHARDCHANNELS) [pattern]|(NUMSUB|SHARDNUMSUB) [{channel}]|NUMPAT)
    (PING [text]|GET string)"""

# Commands that random use cannot compare, and the tests that cover them. A name stands for its subcommands too.
LEFT_OUT = {
    "compared with the peers by a test of its own": "command|getkeysandflags",
    "test_administration.py": "client|reply debug latency|doctor latency|histogram memory|stats monitor quit readonly "
                              "readwrite",
    "test_cluster*.py": "cluster",
    "test_migrate.py": "migrate restore-asking",
    "test_member_ttls.py, as no peer has them": "expiremember saddex " + " ".join(
        family + verb for family in "sz"
        for verb in "expire pexpire expireat pexpireat ttl pttl expiretime pexpiretime persist".split()),
    "test_hyperloglog_and_geo.py": "pfselftest",
    "test_functions.py": "fcall fcall_ro function",
    "test_like_the_peers.py": "latency|graph memory|doctor memory|malloc-stats lolwut module|load module|loadex "
                              "module|unload script|debug",
    "test_tracking.py": "client|caching client|getredir client|trackinginfo",
    "test_valkey_ways.py": "client|capa",
    "test_differential_acl.py, test_users.py": "acl",
    "test_process.py": "shutdown",
    "test_replication*.py": "replicaof slaveof psync sync replconf role failover wait waitaof",
    "test_rules.py, test_audit.py": "ebb",
    "test_snapshots.py, test_append_only.py": "save bgsave bgrewriteaof",
}
