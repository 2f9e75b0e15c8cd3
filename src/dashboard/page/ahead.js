// What is to come: the expiry forecast, and the hit ratio under other limits.

import {Chart, Cursor, roundTop} from "./chart.js";
import {chosen, find, make, prefixName, show} from "./dom.js";
import {bytes, clock, compact, count, counted, duration, percent} from "./format.js";
import {whyNoAudit} from "./report.js";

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
    const items = batches.slice(0, BATCHES_SHOWN).map(batch => make("li", prefixName(batch.prefix),
        ` ${counted(batch.keys, "key")} in one second, in ${duration(1000 * batch.unix_s - status.unix_ms)}`));
    const rest = batches.length - items.length;
    show(find("#batches"), ...items, ...rest ? [make("li", `and ${count(rest)} more`)] : []);
}

/** @param {Chart} chart @param {Status} status @param {Audit | null} audit */
function drawForecast(chart, status, audit) {
    if (!audit) {
        chart.draw({kind: "bars", points: [], top: 1, formatY: compact, xLabels: [], empty: whyNoAudit(status)},
            ["–", ""]);
        return;
    }
    const scale = /** @type {Scale} */ (chosen("scale")), {seconds, unit} = SCALES[scale];
    const periods = audit.forecast[scale], total = periods.reduce((sum, keys) => sum + keys, 0);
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
        empty: total ? "" : `No key falls due within ${periods.length} ${unit}`,
    }, at < 0 ? [count(total), `keys fall due within ${periods.length} ${unit}`]
        : [count(periods[at]), `keys fall due ${at} to ${at + 1} ${unit} after ${start}`]);
}

/** @param {Chart} chart @param {Status} status */
function drawCapacity(chart, status) {
    const last = status.capacity.length - 1, present = last / 2;
    const points = status.capacity.map((point, i) =>
        ({x: i / last, y: point.hits_per_million / 1e6, marked: i === present}));
    const xLabels = status.capacity.map(point => bytes(point.limit_bytes));
    const pointed = chart.cursor.pick(points), at = pointed < 0 ? present + 1 : pointed;
    const headline = !points.length ? ["–", ""]
        : at === present ? [percent(points[at].y), `hits at the present ${xLabels[at]}`]
            : [percent(points[at].y), `hits with ${xLabels[at]} · ${percent(points[present].y)} now`];
    chart.draw({kind: "dots", points, top: 1, formatY: percent, empty: WHY_NO_CURVE[status.capacity_state],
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
        drawForecast(this.forecast, status, audit);
        drawCapacity(this.capacity, status);
    }
}
