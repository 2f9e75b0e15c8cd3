// The audit's findings and tables, and the rules.

import {find, make, prefixName, show, table} from "./dom.js";
import {bytes, count, counted, duration, share} from "./format.js";

const BANDS = [["1m", "up to 1 min"], ["10m", "10 min"], ["1h", "1 h"], ["1d", "1 d"], ["7d", "7 d"],
    ["longer", "longer"], ["none", "no TTL"]];

/** @param {string} words */
const empty = words => make("p.empty", words);

/** @param {Status} status */
export function whyNoAudit(status) {
    return status.audits ? "Waiting for the first audit." : "http-audit-interval is 0. Run EBB AUDIT to fill this in.";
}

/** @param {Finding} finding */
function describeFinding(finding) {
    const fixes = [["Configure", finding.directive], ["Or live", finding.command], ["Clean up", finding.shell]]
        .flatMap(([label, line]) => label && line ? [make("dt", label), make("dd", make("code", line))] : []);
    return make("li.finding", make(`span.badge.${finding.severity}`, finding.severity), make("p", finding.message),
        make("dl", ...fixes));
}

/** @param {string} label @param {[string, number][]} parts a tag with classes, and a fraction, for each */
function meter(label, parts) {
    const bar = make("div.meter", ...parts.filter(([, fraction]) => fraction).map(([tag, fraction]) => {
        const part = make(tag);
        part.style.width = `${100 * fraction}%`;
        return part;
    }));
    bar.title = label;
    bar.setAttribute("role", "img");
    return bar;
}

/** @param {Totals} totals */
function ttlMeter({ttls, keys}) {
    const label = BANDS.filter(([band]) => ttls[band]).map(([band, name]) => `${name}: ${share(ttls[band], keys)}`);
    return meter(label.join(", "), BANDS.map(([band], i) => [`span.band-${i}`, ttls[band] / keys]));
}

/** @param {Audit} audit */
function describePrefixes(audit) {
    if (!audit.keys)
        return [empty("There are no keys.")];
    const cells = (/** @type {Totals} */ row) => [count(row.keys), bytes(row.bytes),
        meter(share(row.bytes, audit.bytes), [["span", row.bytes / audit.bytes]]),
        share(row.keys_without_ttl, row.keys), ttlMeter(row)];
    const rows = [...audit.prefixes].sort((a, b) => b.bytes - a.bytes)
        .map(row => [prefixName(row.prefix), ...cells(row)]);
    return [
        table("Prefixes", ["Prefix", "Keys", "Size", "Share of the data", "No TTL", "Time left"],
            [[make("b", "All keys"), ...cells(audit)], ...rows]),
        make("ul.legend", ...BANDS.map(([, name], i) => make(`li.band-${i}`, name))),
        ...audit.prefixes_are_exact ? [] : [empty("With so many prefixes, some keys count under a shorter one.")],
    ];
}

/** @param {Audit} audit */
function describeLargest({largest}) {
    const rows = largest.map(key => [make("code", key.key), bytes(key.bytes), key.type,
        String(key.db), key.ttl_ms === null ? make("i", "none") : duration(key.ttl_ms)]);
    return [rows.length ? table("Largest keys", ["Key", "Size", "Type", "DB", "TTL"], rows)
        : empty("There are no keys.")];
}

/** @param {PrefixRow[]} rows @param {string} title @param {string} none */
function describeEvents(rows, title, none) {
    const cells = rows.map(row => [prefixName(row.prefix), count(row.keys), bytes(row.bytes)]);
    return [rows.length ? table(title, ["Prefix", title, "Size"], cells) : empty(none)];
}

/** @type {Record<string, (audit: Audit) => HTMLElement[]>} */
const CARDS = {
    findings: ({findings}) => [findings.length ? make("ul", ...findings.map(describeFinding))
        : empty("Nothing to fix: the limit, the policy and the TTLs look sound.")],
    prefixes: describePrefixes,
    largest: describeLargest,
    evicted: audit => describeEvents(audit.evicted, "Evictions", "No key has been evicted."),
    wiped: audit => describeEvents(audit.wiped, "Wipes", "No SET has wiped a TTL."),
};

/** @param {Status} status */
function showRules({rules, rule_count: total}) {
    const rows = rules.map(rule => [rule.prefix ? make("code", rule.prefix) : make("i", "every key"), rule.terms,
        count(rule.acted)]);
    show(find("#rules"),
        total ? table("Rules", ["Prefix", "Terms", "Acted"], rows) : empty("There are none. EBB RULE SET adds one."),
        ...total > rules.length ? [empty(`EBB RULE LIST shows all ${count(total)}.`)] : []);
}

/** @param {Audit | null} audit */
function showVerdict(audit) {
    const verdict = find("#verdict");
    verdict.hidden = !audit;
    if (!audit)
        return;
    const worst = audit.findings.filter(finding => finding.severity === audit.status).length;
    verdict.className = `badge ${audit.status}`;
    const noun = audit.status === "critical" ? "critical finding" : audit.status;
    show(verdict, worst ? counted(worst, noun) : "No findings");
}

/** @param {Status} status @param {Audit | null} audit */
export function showReport(status, audit) {
    showVerdict(audit);
    showRules(status);
    show(find("#audited"), !audit ? "" : `${counted(audit.keys, "key")}, ` +
        `${duration(1000 * Math.max(Math.round((status.unix_ms - audit.started_unix_ms) / 1000), 1))} ago; ` +
        `it took ${duration(audit.duration_ms)}`);
    for (const [id, describe] of Object.entries(CARDS))
        show(find(`#${id}`), ...audit ? describe(audit) : [empty(whyNoAudit(status))]);
}
