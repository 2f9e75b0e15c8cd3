// The JSON that the page reads. In names, control characters and invalid bytes come escaped.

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
    rules: Rule[];
    figures: Record<string, number>;
    capacity_is_warming: boolean;
    address: string;
    why_not_ready: string | null;
    findings: Finding[];
    tables: { title: string; columns: string[]; rows: string[][] }[];
    hot: Record<HotList, { name: string; db: number | null; count: number }[]> &
        { span_ms: number; reads: number; writes: number };
    samples: Sample[];
    last: number;
    more: boolean;
}

interface Rule {
    prefix_text: string;
    terms: string;
    quota_bytes: number;
    reserve_bytes: number;
    is_counting: boolean;
    counts: Record<string, number>;
}

interface Totals {
    keys: number;
    bytes: number;
    keys_without_ttl: number;
    ttls: Record<string, number>;
}

interface PrefixRow extends Totals {
    prefix_text: string;
}

interface Finding {
    severity: string;
    is_live: boolean;
    message_text: string;
    directive_text: string | null;
    steps: { label: string; line: string }[];
    examples: string[];
}

type HotList = "read_keys" | "written_keys" | "read_prefixes" | "written_prefixes";
type Scale = "seconds" | "minutes" | "hours";

/** audit.json, as far as the page uses it. */
interface Audit extends Totals {
    status: string;
    started_unix_ms: number;
    duration_ms: number;
    findings: Finding[];
    omitted_findings: number;
    prefixes_are_exact: boolean;
    prefixes: PrefixRow[];
    forecast: Record<Scale, number[]> &
        { batches: { prefix_text: string; keys: number; unix_s: number; in_s: number }[] };
    largest: { key_text: string; db: number; type: string; bytes: number; elements: number | null;
        ttl_ms: number | null }[];
    compression: { prefix_text: string; bytes: number; saved_bytes: number }[];
    evicted: PrefixRow[];
    wiped: PrefixRow[];
}
