// The tables: the audit's, the hot keys, and those that parts of the server add.

import {empty, find, make, meter, prefixName, show, table, wideTable} from "./dom.js";
import {lineToCopy, whyNoAudit} from "./findings.js";
import {bytes, count, duration, keys, share} from "./format.js";
import {say, translatePhrase} from "./words.js";

const BANDS = [["1m", "up to 1 min"], ["10m", "10 min"], ["1h", "1 h"], ["1d", "1 d"], ["7d", "7 d"],
    ["longer", "longer"], ["none", "no TTL"]];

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

/** @param {Audit} audit */
function describeSavings({compression}) {
    const rows = compression.filter(row => row.saved_bytes)
        .map(row => [prefixName(row.prefix_text), bytes(row.bytes), bytes(row.saved_bytes)]);
    return [rows.length ? table("Saving", ["Prefix", "Size", "Saving"], rows) : empty("No prefix would gain much.")];
}

/** @type {Record<string, (audit: Audit) => HTMLElement[]>} */
const CARDS = {
    prefixes: describePrefixes,
    largest: describeLargest,
    savings: describeSavings,
    evicted: audit => describeEvents(audit.evicted, "Evictions", "No key has been evicted."),
    wiped: audit => describeEvents(audit.wiped, "Wipes", "No SET has wiped a TTL."),
};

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
        make("article.card.whole", make("h3", say(title)), wideTable(title, columns,
            rows.map(cells => cells.map(translatePhrase))))));
    find("#welcome").hidden = status.keys > 0 || status.is_replica || status.is_loading;
    show(find("#welcome dl"), ...lineToCopy("With redis-cli, or any client for Redis", `redis-cli ${status.address}`),
        ...lineToCopy("With Ebb's own tool", `ebb call ${status.address} SET greeting hello EX 60`));
}

/** @param {Status} status @param {Audit | null} audit */
export function showReport(status, audit) {
    showHotNames(status);
    showExtras(status);
    const ageMs = audit ? 1000 * Math.max(Math.round((status.unix_ms - audit.started_unix_ms) / 1000), 1) : 0;
    show(find("#audited"),
        audit ? say("%s, %s ago; it took %s", keys(audit.keys), duration(ageMs), duration(audit.duration_ms)) : "");
    for (const [id, describe] of Object.entries(CARDS))
        show(find(`#${id}`), ...audit ? describe(audit) : [make("p.empty", whyNoAudit(status))]);
}
