// What is to come: the expiry forecast, and the hit ratio under other limits.

import {Chart, Cursor, roundTop} from "./chart.js";
import {chosen, find, make, prefixName, show} from "./dom.js";
import {whyNoAudit} from "./findings.js";
import {bytes, clock, compact, count, duration, keys, percent} from "./format.js";
import {say} from "./words.js";

const SCALES = {
    seconds: {seconds: 1, unit: "s"},
    minutes: {seconds: 60, unit: "min"},
    hours: {seconds: 3600, unit: "h"},
};
const BATCHES_SHOWN = 3;
const WHY_NO_CURVE = {
    "known": "",
    "off": "capacity-curve is switched off.",
    "no-limit": "Set maxmemory to see what more or less of it would do to the hit ratio.",
    "no-reads": "The curve appears once keys are read.",
};

/** @param {Status} status @param {Audit | null} audit */
function listBatches(status, audit) {
    const batches = (audit ? audit.forecast.batches : []).filter(batch => 1000 * batch.unix_s > status.unix_ms);
    const items = batches.slice(0, BATCHES_SHOWN).map(batch => make("li", prefixName(batch.prefix_text), " ",
        say("%s in one second, in %s", keys(batch.keys), duration(1000 * batch.unix_s - status.unix_ms))));
    const rest = batches.length - items.length;
    show(find("#batches"), ...items, ...rest ? [make("li", say("and %s more", count(rest)))] : []);
}

/** @param {Chart} chart @param {Status} status @param {Audit | null} audit */
function drawForecast(chart, status, audit) {
    if (!audit) {
        chart.draw({kind: "bars", points: [], top: 1, formatY: compact, xLabels: [], empty: whyNoAudit(status)},
            ["–", ""]);
        return;
    }
    const scale = /** @type {Scale} */ (chosen("scale")), {seconds} = SCALES[scale], unit = say(SCALES[scale].unit);
    const periods = audit.forecast[scale], total = periods.reduce((sum, due) => sum + due, 0);
    // A batch is known to the second, so one that is next to a boundary may lie in either period.
    const batchPeriods = audit.forecast.batches.map(batch => {
        const [early, late] = [batch.in_s - 1, batch.in_s].map(ahead => Math.floor(ahead / seconds));
        return periods[early] > (periods[late] || 0) ? early : late;
    });
    const points = periods.map((y, i) => ({x: (i + 0.5) / periods.length, y, marked: batchPeriods.includes(i)}));
    const at = chart.cursor.pick(points), start = clock(audit.started_unix_ms);
    chart.draw({
        kind: "bars", points, top: roundTop(Math.max(...periods), 2), formatY: compact,
        xLabels: [start, `+${periods.length / 2} ${unit}`, `+${periods.length} ${unit}`],
        empty: total ? "" : say("No key falls due within %s %s", periods.length, unit),
    }, at < 0 ? [count(total), say("keys fall due within %s %s", periods.length, unit)]
        : [count(periods[at]), say("keys fall due %s to %s %s after %s", at, at + 1, unit, start)]);
}

/** @param {Chart} chart @param {Status} status */
function drawCapacity(chart, status) {
    const last = status.capacity.length - 1, present = last / 2;
    const points = status.capacity.map((point, i) =>
        ({x: i / last, y: point.hits_per_million / 1e6, marked: i === present}));
    const xLabels = status.capacity.map(point => bytes(point.limit_bytes));
    const pointed = chart.cursor.pick(points), at = pointed < 0 ? present + 1 : pointed;
    const headline = !points.length ? ["–", ""]
        : at === present ? [percent(points[at].y), say("hits at the present %s", xLabels[at])]
            : [percent(points[at].y), say("hits with %s · %s now", xLabels[at], percent(points[present].y))];
    chart.draw({kind: "dots", points, top: 1, formatY: percent, empty: say(WHY_NO_CURVE[status.capacity_state]),
        xLabels: points.length ? ["¼×", "½×", xLabels[present], "2×", "4×"] : []}, headline);
}

export class Ahead {
    /** @param {() => void} redraw */
    constructor(redraw) {
        this.forecast = new Chart("forecast", new Cursor(redraw));
        this.capacity = new Chart("capacity", new Cursor(redraw));
    }

    /** @param {Status} status @param {Audit | null} audit */
    draw(status, audit) {
        // First, as the list takes its room from the charts.
        listBatches(status, audit);
        find("#warming").hidden = !status.capacity_is_warming;
        drawForecast(this.forecast, status, audit);
        drawCapacity(this.capacity, status);
    }
}
