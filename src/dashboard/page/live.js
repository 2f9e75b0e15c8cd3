// The charts of the last minutes.

import {Chart, Cursor, roundTop, roundTopBytes} from "./chart.js";
import {chosen, find, show} from "./dom.js";
import {bytes, clock, compact, count, duration, percent, share} from "./format.js";
import {say} from "./words.js";

/**
 * @typedef {object} Series
 * @property {string} id
 * @property {(sample: Sample) => number | null} value
 * @property {(sample: Sample) => number | null} [guide]
 * @property {string} [guideName]
 * @property {(most: number) => number} top
 * @property {(y: number) => string} formatY
 * @property {(sample: Sample, shown: Sample[], span: string) => string[]} headline
 * @property {string} [empty] for when no sample has a value
 */

/** @param {Sample[]} samples @param {keyof Sample} field */
const sum = (samples, field) => samples.reduce((total, sample) => total + sample[field], 0);

/** @param {Sample[]} samples */
function hitRatio(samples) {
    const hits = sum(samples, "keyspace_hits"), reads = hits + sum(samples, "keyspace_misses");
    return reads ? hits / reads : null;
}

/** @param {Sample[]} samples */
function meanLateness(samples) {
    const keys = sum(samples, "expired_keys");
    return keys ? sum(samples, "expiry_lateness_total_ms") / keys : null;
}

/** @param {number | null} value @param {(value: number) => string} format */
const orDash = (value, format) => value === null ? "–" : format(value);

/** @param {string} id @param {keyof Sample} field @returns {Series} */
function rate(id, field) {
    const value = (/** @type {Sample} */ sample) => 1000 * sample[field] / sample.span_ms;
    return {
        id, value, top: most => roundTop(most, 10), formatY: compact,
        headline: (sample, shown, span) =>
            [count(value(sample)), say("a second · %s in %s", compact(sum(shown, field)), span)],
    };
}

/** @type {Series[]} */
const SERIES = [
    {
        id: "memory", value: sample => sample.used_memory, guide: sample => sample.maxmemory || null,
        top: most => roundTopBytes(1.05 * most), formatY: bytes, guideName: say("limit"),
        headline: ({used_memory: used, maxmemory: limit}) =>
            [bytes(used), limit ? say("%s of the %s limit", share(used, limit), bytes(limit)) : say("with no limit")],
    },
    {
        id: "hits", value: sample => hitRatio([sample]), top: () => 1, formatY: percent, empty: "No key was read",
        headline: (sample, shown, span) => [orDash(hitRatio([sample]), percent),
            hitRatio(shown) === null ? "" : say("of reads · %s over %s", orDash(hitRatio(shown), percent), span)],
    },
    rate("commands", "total_commands_processed"),
    rate("expiries", "expired_keys"),
    rate("evictions", "evicted_keys"),
    {
        id: "lateness", value: sample => meanLateness([sample]), guide: sample => sample.expiry_lag_ms || null,
        guideName: say("backlog"),
        top: most => roundTop(most, 2), formatY: duration, empty: "No key expired",
        headline: sample => [orDash(meanLateness([sample]), duration),
            sample.expiry_lag_ms ? say("mean · up to %s behind", duration(sample.expiry_lag_ms))
                : say("mean, past the deadline")],
    },
];

export class Live {
    /** @param {() => void} redraw */
    constructor(redraw) {
        this.cursor = new Cursor(redraw);
        this.charts = SERIES.map(series => new Chart(series.id, this.cursor));
    }

    /** @param {Status} status @param {Sample[]} samples */
    draw(status, samples) {
        const windowMs = 1000 * Number(chosen("window"));
        const endMs = samples.length ? samples[samples.length - 1].uptime_ms : 0;
        const shown = samples.filter(sample => sample.uptime_ms >= endMs - windowMs);
        const places = shown.map(sample => ({x: 1 - (endMs - sample.uptime_ms) / windowMs}));
        const pointed = shown[this.cursor.pick(places)], featured = pointed || shown[shown.length - 1];
        const xLabels = [say("%s ago", duration(windowMs)), duration(windowMs / 2), say("now")];
        show(find("#moment"),
            pointed ? say("at %s", clock(status.unix_ms - status.uptime_ms + pointed.uptime_ms)) : "");
        SERIES.forEach(({value, guide, guideName, top, formatY, headline, empty}, i) => {
            const points = shown.map((sample, at) =>
                ({...places[at], y: value(sample), guide: guide && guide(sample)}));
            const most = Math.max(0, ...points.map(point => Math.max(point.y || 0, point.guide || 0)));
            const hasData = points.some(point => point.y !== null || point.guide);
            this.charts[i].draw({
                kind: "line", points, top: top(most), formatY, xLabels, guideName,
                empty: hasData ? "" : say(featured ? empty || "" : "Waiting for the first sample"),
            }, featured ? headline(featured, shown, duration(windowMs)) : ["–", ""]);
        });
    }
}
