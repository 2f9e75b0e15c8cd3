// The rules: what each prefix holds, what each rule has done, and a card for each feature that is in use.

import {empty, find, make, meter, show, wideTable} from "./dom.js";
import {bytes, count, share} from "./format.js";
import {say} from "./words.js";

/** The counters of EBB RULE LIST that say what a rule has done. */
const ACTIONS = {
    "defaulted": "default TTLs given",
    "jittered": "TTLs jittered",
    "capped": "TTLs cut",
    "pinned": "keys pinned",
    "renewed": "sliding TTLs renewed",
    "flights": "rebuilds let through",
    "waited": "reads that waited",
    "flight-timeouts": "rebuilds timed out",
    "refreshed": "early refreshes",
    "expired-subkeys": "fields and members expired",
    "streamed": "stream entries added",
    "omitted": "values left out",
    "dropped": "entries dropped",
};

/** @param {Rule} rule */
const nameOf = rule => rule.prefix_text ? make("code", rule.prefix_text) : make("i", say("every key"));

/** @param {string[][]} facts a label and a figure for each */
const listFacts = facts =>
    make("ul.counts", ...facts.map(([label, figure]) => make("li", `${say(label)} `, make("b", figure))));

/** @param {number} used @param {number} limit */
function describeShare(used, limit) {
    const words = say("%s of %s", share(used, limit), bytes(limit));
    return make("div", words, meter(words, [["span.band-3", Math.min(used / limit, 1)]]));
}

/** @param {Rule} rule */
function describeUsage(rule) {
    const {counts} = rule, reads = counts.hits + counts.misses;
    return [nameOf(rule), rule.is_counting ? make("i", say("counting")) : count(counts.keys), bytes(counts.bytes),
        rule.quota_bytes ? describeShare(counts.bytes, rule.quota_bytes) : "",
        rule.reserve_bytes ? bytes(rule.reserve_bytes) : "", count(counts.hits), count(counts.misses),
        reads ? share(counts.hits, reads) : "", count(counts.expired), count(counts.evicted),
        counts.refused ? make("b.refused", count(counts.refused)) : "0"];
}

/** @param {Rule} rule */
function describeActions(rule) {
    const done = Object.entries(ACTIONS).filter(([name]) => rule.counts[name]);
    return [nameOf(rule), make("code", rule.terms),
        done.length ? listFacts(done.map(([name, label]) => [label, count(rule.counts[name])])) : ""];
}

/** @param {string} title @param {string} figure @param {string} remark @param {string[][]} facts */
function card(title, figure, remark, facts) {
    return make("article.card", make("h3", say(title)), make("p.figure", make("strong", figure), " ", say(remark)),
        listFacts(facts));
}

/** @param {Status} status */
function describeFeatures({figures, rules}) {
    const total = (/** @type {string} */ name) => count(rules.reduce((sum, rule) => sum + rule.counts[name], 0));
    const totals = (/** @type {(keyof ACTIONS)[]} */ ...names) => names.map(name => [ACTIONS[name], total(name)]);
    const isUsed = (/** @type {RegExp} */ term) => rules.some(rule => term.test(rule.terms));
    const cards = [];
    if (isUsed(/\bon-\S+ /) || figures.expiry_stream_backlog) {
        cards.push(card("Expiry streams", count(figures.expiry_stream_backlog), "waiting for a worker", [
            ["size", say("%s of %s", bytes(figures.expiry_stream_bytes), bytes(figures.expiry_stream_max_bytes))],
            [ACTIONS.streamed, count(figures.expiry_stream_entries_added)],
            [ACTIONS.dropped, count(figures.expiry_stream_entries_dropped)]]));
    }
    if (isUsed(/single-flight|refresh-ahead/)) {
        cards.push(card("Stampede protection", count(figures.flights_open), "being rebuilt now",
            totals("flights", "waited", "flight-timeouts", "refreshed")));
    }
    if (isUsed(/sliding/))
        cards.push(card("Sliding TTLs", total("renewed"), "renewed so far", []));
    if (figures.expired_subkeys)
        cards.push(card("TTLs on fields and members", count(figures.expired_subkeys), "expired so far", []));
    if (figures.compressed_values) {
        const {compressed_plain_bytes: plain, compressed_stored_bytes: stored} = figures;
        cards.push(card("Compression", bytes(Math.max(plain - stored, 0)), "saved",
            [["values", count(figures.compressed_values)], ["before", bytes(plain)], ["after", bytes(stored)]]));
    }
    return cards;
}

/** @param {Status} status */
export function showRules(status) {
    const {rules, rule_count: total} = status;
    show(find("#features"), ...describeFeatures(status));
    find("#usage-card").hidden = !total;
    show(find("#usage"), wideTable("Usage and quotas", ["Prefix", "Keys", "Size", "Quota", "Reserve", "Hits", "Misses",
        "Hit ratio", "Expired", "Evicted", "Refused writes"], rules.map(describeUsage)));
    show(find("#rules"),
        total ? wideTable("Rules", ["Prefix", "Terms", "Counters"], rules.map(describeActions))
            : empty("There are none. EBB RULE SET adds one."),
        ...total > rules.length ? [empty("EBB RULE LIST shows all %s.", count(total))] : []);
}
