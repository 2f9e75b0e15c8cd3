// The JSON that the page reads. Names of keys come with every byte but printable ASCII escaped.

/** About a second: the growth of counters, and the highest value of gauges. */
interface Sample {
    uptime_ms: number;
    span_ms: number;
    used_memory: number;
    maxmemory: number;
    keyspace_hits: number;
    keyspace_misses: number;
    expired_keys: number;
    evicted_keys: number;
    expiry_lateness_total_ms: number;
    expiry_lag_ms: number;
    total_commands_processed: number;
}

/** status.json?after=N */
interface Status {
    run_id: number;
    audit_number: number;
    audits: boolean;
    version: string;
    is_replica: boolean;
    is_loading: boolean;
    uptime_ms: number;
    unix_ms: number;
    port: number;
    clients: number;
    policy: string;
    keys: number;
    capacity_state: "known" | "off" | "no-limit" | "no-reads";
    capacity: { limit_bytes: number; hits_per_million: number }[];
    rule_count: number;
    rules: { prefix: string; terms: string; acted: number }[];
    samples: Sample[];
    last: number;
    more: boolean;
}

interface Totals {
    keys: number;
    bytes: number;
    keys_without_ttl: number;
    ttls: Record<string, number>;
}

interface PrefixRow extends Totals {
    prefix: string;
}

interface Finding {
    severity: string;
    message: string;
    directive: string | null;
    command: string | null;
    shell: string | null;
}

type Scale = "seconds" | "minutes" | "hours";

/** audit.json, as far as the page uses it. */
interface Audit extends Totals {
    status: string;
    started_unix_ms: number;
    duration_ms: number;
    findings: Finding[];
    prefixes_are_exact: boolean;
    prefixes: PrefixRow[];
    forecast: Record<Scale, number[]> & { batches: { prefix: string; keys: number; unix_s: number; in_s: number }[] };
    largest: { key: string; db: number; type: string; bytes: number; ttl_ms: number | null }[];
    evicted: PrefixRow[];
    wiped: PrefixRow[];
}
