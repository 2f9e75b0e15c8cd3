#include "server/compatibility.h"

#include "base/option.h"
#include "runtime/module.h"

#define INERT(kind, more, value) .type = (kind), .flags = OPTION_NO_EFFECT | (more), .initial = (value), .help = ""
#define FLAG(value) INERT(OPTION_BOOL, 0, value)
#define COUNT(value) INERT(OPTION_INTEGER, 0, value)
#define SIGNED(value) INERT(OPTION_INTEGER, 0, value), .least = INT32_MIN, .most = INT32_MAX
#define SIZE(value) INERT(OPTION_SIZE, 0, value)
#define TEXT(value) INERT(OPTION_TEXT, 0, value)
#define WORDS(value) INERT(OPTION_TEXT, OPTION_WORDS, value)

static const struct option_row inert_rows[] = {
    {"activedefrag", FLAG("no")},
    {"active-defrag-cycle-min", COUNT("1")},
    {"active-defrag-cycle-max", COUNT("25")},
    {"active-defrag-cycle-us", COUNT("500")},
    {"active-defrag-ignore-bytes", SIZE("100mb")},
    {"active-defrag-max-scan-fields", COUNT("1000")},
    {"active-defrag-threshold-lower", COUNT("10")},
    {"active-defrag-threshold-upper", COUNT("100")},
    {"jemalloc-bg-thread", FLAG("yes")},
    {"disable-thp", FLAG("yes")},
    {"activerehashing", FLAG("yes")},
    {"active-expire-effort", COUNT("1")},
    {"dynamic-hz", FLAG("yes")},
    {"maxmemory-eviction-tenacity", COUNT("10")},
    {"maxmemory-clients", TEXT("0")},
    {"lazyfree-lazy-eviction", FLAG("no")},
    {"lazyfree-lazy-expire", FLAG("no")},
    {"lazyfree-lazy-server-del", FLAG("no")},
    {"lazyfree-lazy-user-del", FLAG("no")},
    {"lazyfree-lazy-user-flush", FLAG("no")},
    {"replica-lazy-flush", "slave-lazy-flush", FLAG("no")},
    {"hash-max-listpack-entries", "hash-max-ziplist-entries", COUNT("512")},
    {"hash-max-listpack-value", "hash-max-ziplist-value", SIZE("64")},
    {"list-max-listpack-size", "list-max-ziplist-size", SIGNED("-2")},
    {"list-max-ziplist-entries", COUNT("512")},
    {"list-max-ziplist-value", COUNT("64")},
    {"list-compress-depth", COUNT("0")},
    {"set-max-intset-entries", COUNT("512")},
    {"set-max-listpack-entries", COUNT("128")},
    {"set-max-listpack-value", SIZE("64")},
    {"zset-max-listpack-entries", "zset-max-ziplist-entries", COUNT("128")},
    {"zset-max-listpack-value", "zset-max-ziplist-value", SIZE("64")},
    {"enable-module-command", TEXT("no")},
    {"io-threads", COUNT("1")},
    {"io-threads-do-reads", FLAG("no")},
    {"prefetch-batch-max-size", COUNT("16")},
    {"max-new-connections-per-cycle", COUNT("10")},
    {"server-cpulist", "server_cpulist", TEXT("")},
    {"bio-cpulist", "bio_cpulist", TEXT("")},
    {"aof-rewrite-cpulist", "aof_rewrite_cpulist", TEXT("")},
    {"bgsave-cpulist", "bgsave_cpulist", TEXT("")},
    {"oom-score-adj", TEXT("no")},
    {"oom-score-adj-values", WORDS("0 200 800")},
    {"always-show-logo", FLAG("no")},
    {"set-proc-title", FLAG("yes")},
    {"proc-title-template", TEXT("{title} {listen-addr} {server-mode}")},
    {"locale-collate", TEXT("")},
    {"ignore-warnings", WORDS("")},
    {"crash-log-enabled", FLAG("yes")},
    {"crash-memcheck-enabled", FLAG("yes")},
    {"hide-user-data-from-log", FLAG("yes")},
    {"extended-redis-compatibility", FLAG("no")},
    {"propagation-error-behavior", TEXT("ignore")},
    {"rdb-del-sync-files", FLAG("no")},
    {"rdb-save-incremental-fsync", FLAG("yes")},
    {"sanitize-dump-payload", TEXT("yes")},
    {"aof-rewrite-incremental-fsync", FLAG("yes")},
    {"aof-timestamp-enabled", FLAG("no")},
    {"aof-use-rdb-preamble", FLAG("yes")},
    {"no-appendfsync-on-rewrite", FLAG("no")},
    {"repl-diskless-sync", FLAG("yes")},
    {"repl-diskless-sync-delay", COUNT("5")},
    {"repl-diskless-sync-max-replicas", COUNT("0")},
    {"repl-disable-tcp-nodelay", FLAG("no")},
    {"dual-channel-replication-enabled", FLAG("no")},
    {"replica-ignore-disk-write-errors", FLAG("no")},
    {"replica-ignore-maxmemory", "slave-ignore-maxmemory", FLAG("yes")},
    {"aof-disable-auto-gc", FLAG("no")},
    {"aof-load-corrupt-tail-max-size", SIZE("0")},
    {"array-slice-size", COUNT("4096")},
    {"array-sparse-kmax", COUNT("10")},
    {"array-sparse-kmin", COUNT("5")},
    {"bind-source-addr", TEXT("")},
    {"cluster-announce-client-ipv4", TEXT("")},
    {"cluster-announce-client-ipv6", TEXT("")},
    {"cluster-announce-client-port", COUNT("0")},
    {"cluster-announce-client-tls-port", COUNT("0")},
    {"cluster-blacklist-ttl", COUNT("60")},
    {"cluster-compatibility-sample-ratio", COUNT("0")},
    {"cluster-config-save-behavior", TEXT("sync")},
    {"cluster-databases", COUNT("1")},
    {"cluster-manual-failover-timeout", COUNT("5000")},
    {"cluster-message-gossip-perc", COUNT("10")},
    {"cluster-ping-interval", COUNT("0")},
    {"cluster-slot-migration-handoff-max-lag-bytes", SIZE("1048576")},
    {"cluster-slot-migration-log-max-len", COUNT("1000")},
    {"cluster-slot-migration-max-archived-tasks", COUNT("32")},
    {"cluster-slot-migration-sync-buffer-drain-timeout", COUNT("60000")},
    {"cluster-slot-migration-write-pause-timeout", COUNT("10000")},
    {"cluster-slot-stats-enabled", TEXT("no")},
    {"commandlog-large-reply-max-len", COUNT("128")},
    {"commandlog-large-request-max-len", COUNT("128")},
    {"commandlog-reply-larger-than", SIGNED("1048576")},
    {"commandlog-request-larger-than", SIGNED("1048576")},
    {"debug-context", TEXT("")},
    {"enable-debug-assert", FLAG("no")},
    {"hash-seed", TEXT("")},
    {"import-mode", FLAG("no")},
    {"key-memory-histograms", FLAG("no")},
    {"lazyexpire-nested-arbitrary-keys", FLAG("yes")},
    {"loading-process-events-interval-bytes", SIZE("524288")},
    {"log-format", TEXT("legacy")},
    {"log-timestamp-format", TEXT("legacy")},
    {"lookahead", COUNT("16")},
    {"lua-enable-deprecated-api", FLAG("no")},
    {"lua-enable-insecure-api", FLAG("no")},
    {"max-new-tls-connections-per-cycle", COUNT("1")},
    {"min-io-threads-avoid-copy-reply", COUNT("7")},
    {"min-string-size-avoid-copy-reply", COUNT("16384")},
    {"min-string-size-avoid-copy-reply-threaded", COUNT("65536")},
    {"mptcp", FLAG("no")},
    {"rdma-bind", WORDS("")},
    {"rdma-completion-vector", SIGNED("-1")},
    {"rdma-port", COUNT("0")},
    {"rdma-rx-size", SIZE("1048576")},
    {"repl-mptcp", FLAG("no")},
    {"repl-rdb-channel", FLAG("yes")},
    {"replica-full-sync-buffer-limit", SIZE("0")},
    {"slot-migration-max-failover-repl-bytes", TEXT("0")},
    {"slowlog-entry-max-argc", COUNT("32")},
    {"slowlog-entry-max-string-len", COUNT("128")},
    {"socket-mark-id", COUNT("0")},
    {"unixsocketgroup", TEXT("")},
    {"use-exit-on-panic", FLAG("no")},
    {"vset-force-single-threaded-execution", FLAG("no")},
    {"watchdog-period", COUNT("0")},
};

struct compatibility {
    struct module module;
    union {
        bool flag;
        int64_t number;
        char *text;
    } values[COUNT_OF(inert_rows)];
};

void compatibility_install(struct instance *instance) {
    struct compatibility *compatibility = module_create(instance, sizeof *compatibility, (struct service){0});
    for (size_t i = 0; i < COUNT_OF(inert_rows); i++) {
        if (!options_find(instance->options, slice_of(inert_rows[i].name)))
            options_declare(instance->options, &inert_rows[i], 1, &compatibility->values[i]);
    }
}

const char *compatibility_objection(const struct slice *words, size_t count) {
    if (count > 0 && slice_is(words[0], "loadmodule"))
        return "Ebb cannot load modules";
    return NULL;
}
