// The tables: the audit's, the hot keys, the rules, and those that parts of the server add.

import {find, make, prefixName, show, table} from "./dom.js";
import {lineToCopy, whyNoAudit} from "./findings.js";
import {bytes, count, duration, keys, share} from "./format.js";
import {say} from "./words.js";

const BANDS = [["1m", "up to 1 min"], ["10m", "10 min"], ["1h", "1 h"], ["1d", "1 d"], ["7d", "7 d"],
    ["longer", "longer"], ["none", "no TTL"]];

/** @param {string} words @param {(string | number)[]} values */
const empty = (words, ...values) => make("p.empty", say(words, ...values));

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
function ttlMeter({ttls, keys: all}) {
    const label = BANDS.filter(([band]) => ttls[band]).map(([band, name]) => `${say(name)}: ${share(ttls[band], all)}`);
    return meter(label.join(", "), BANDS.map(([band], i) => [`span.band-${i}`, ttls[band] / all]));
}

/** @param {Audit} audit */
function describePrefixes(audit) {
    if (!audit.keys)
        return [empty("There are no keys.")];
    const cells = (/** @type {Totals} */ row) => [count(row.keys), bytes(row.bytes),
        meter(share(row.bytes, audit.bytes), [["span", row.bytes / audit.bytes]]),
        share(row.keys_without_ttl, row.keys), ttlMeter(row)];
    const rows = [...audit.prefixes].sort((a, b) => b.bytes - a.bytes)
        .map(row => [prefixName(row.prefix_text), ...cells(row)]);
    return [
        table("Prefixes", ["Prefix", "Keys", "Size", "Share of the data", "No TTL", "Time left"],
            [[make("b", say("All keys")), ...cells(audit)], ...rows]),
        make("ul.legend", ...BANDS.map(([, name], i) => make(`li.band-${i}`, say(name)))),
        ...audit.prefixes_are_exact ? [] : [empty("With so many prefixes, some keys count under a shorter one.")],
        empty("To look inside a prefix, run ebb audit with --prefix."),
    ];
}

/** @param {Audit} audit */
function describeLargest({largest}) {
    const rows = largest.map(key => [make("code", key.key_text), bytes(key.bytes),
        key.elements === null ? "" : count(key.elements), key.type, String(key.db),
        key.ttl_ms === null ? make("i", say("none")) : duration(key.ttl_ms)]);
    return [rows.length ? table("Largest keys", ["Key", "Size", "Elements", "Type", "DB", "TTL"], rows)
        : empty("There are no keys.")];
}

/** @param {PrefixRow[]} rows @param {string} title @param {string} none */
function describeEvents(rows, title, none) {
    const cells = rows.map(row => [prefixName(row.prefix_text), count(row.keys), bytes(row.bytes)]);
    return [rows.length ? table(title, ["Prefix", title, "Size"], cells) : empty(none)];
}

/** @type {Record<string, (audit: Audit) => HTMLElement[]>} */
const CARDS = {
    prefixes: describePrefixes,
    largest: describeLargest,
    evicted: audit => describeEvents(audit.evicted, "Evictions", "No key has been evicted."),
    wiped: audit => describeEvents(audit.wiped, "Wipes", "No SET has wiped a TTL."),
};

/** @param {Record<string, number>} counts */
function describeCounts(counts) {
    return make("ul.counts", ...Object.entries(counts).filter(([, amount]) => amount).map(([name, amount]) =>
        make("li", `${say(name.replace(/_/g, " "))} `, make("b", (name.endsWith("bytes") ? bytes : count)(amount)))));
}

/** @param {Status} status */
function showRules({rules, rule_count: total}) {
    const rows = rules.map(rule => [rule.prefix_text ? make("code", rule.prefix_text) : make("i", say("every key")),
        rule.terms, describeCounts(rule.counts), count(rule.acted)]);
    show(find("#rules"),
        total ? table("Rules", ["Prefix", "Terms", "Counters", "Acted"], rows)
            : empty("There are none. EBB RULE SET adds one."),
        ...total > rules.length ? [empty("EBB RULE LIST shows all %s.", count(total))] : []);
}

/** @param {Status} status */
function showHotNames({hot}) {
    for (const list of /** @type {const} */ (["read_keys", "written_keys", "read_prefixes", "written_prefixes"])) {
        const all = list.startsWith("read") ? hot.reads : hot.writes, title = list.endsWith("keys") ? "Key" : "Prefix";
        const rows = hot[list].map(({name, db, count: uses}) => [
            make("span", db === null ? prefixName(name) : make("code", name),
                db ? make("i", ` ${say("DB")} ${db}`) : ""),
            count(1000 * uses / Math.max(hot.span_ms, 1000)), share(uses, all)]);
        show(find(`#${list}`), rows.length ? table(title, [title, "A second", "Share"], rows)
            : empty(all ? "None stands out." : "None in the last minute."));
    }
}

/** @param {Status} status */
function showExtras(status) {
    find("#extras").hidden = !status.tables.length;
    show(find("#extras"), ...status.tables.map(({title, columns, rows}) =>
        make("article.card.whole", make("h3", say(title)), table(title, columns, rows))));
    find("#welcome").hidden = status.keys > 0 || status.is_replica || status.is_loading;
    show(find("#welcome dl"), ...lineToCopy("With redis-cli, or any client for Redis", `redis-cli ${status.address}`),
        ...lineToCopy("With Ebb's own tool", `ebb call ${status.address} SET greeting hello EX 60`));
}

/** @param {Status} status @param {Audit | null} audit */
export function showReport(status, audit) {
    showRules(status);
    showHotNames(status);
    showExtras(status);
    const ageMs = audit ? 1000 * Math.max(Math.round((status.unix_ms - audit.started_unix_ms) / 1000), 1) : 0;
    show(find("#audited"),
        audit ? say("%s, %s ago; it took %s", keys(audit.keys), duration(ageMs), duration(audit.duration_ms)) : "");
    for (const [id, describe] of Object.entries(CARDS))
        show(find(`#${id}`), ...audit ? describe(audit) : [make("p.empty", whyNoAudit(status))]);
}
