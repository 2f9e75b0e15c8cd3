// Polls the server once a second while the page is in view, and keeps the page up to date.

import {Ahead} from "./ahead.js";
import {find, make, show} from "./dom.js";
import {clock, count, duration} from "./format.js";
import {Live} from "./live.js";
import {showReport} from "./report.js";

const POLL_MS = 1000;
const PATIENCE_MS = 5000;
const SAMPLES_KEPT = 900;

/**
 * What is known of one run of the server.
 * @param {number} id
 */
function newRun(id) {
    return {
        id, lastSample: 0, auditNumber: 0,
        samples: /** @type {Sample[]} */ ([]),
        status: /** @type {Status | null} */ (null),
        audit: /** @type {Audit | null} */ (null),
    };
}

let run = newRun(-1);
const live = new Live(drawCharts), ahead = new Ahead(drawCharts);

function drawCharts() {
    if (!run.status)
        return;
    live.draw(run.status, run.samples);
    ahead.draw(run.status, run.audit);
}

/** @param {Status} status */
function showFacts(status) {
    const facts = [
        ["", status.is_replica ? "Replica" : "Primary", status.port ? ` on port ${status.port}` : ""],
        ["", count(status.keys), status.keys === 1 ? " key" : " keys"],
        ["", count(status.clients), status.clients === 1 ? " client" : " clients"],
        ["policy ", status.policy, ""],
        ["up ", duration(1000 * Math.max(Math.floor(status.uptime_ms / 1000), 1)), ""],
        ["version ", status.version, ""],
    ];
    show(find("#facts"), ...facts.map(([before, fact, after]) => make("li", before, make("b", fact), after)));
    document.title = `Ebb · ${location.hostname}:${status.port || location.port}`;
}

/** @param {string} tone @param {string} state @param {string} trouble */
function showLink(tone, state, trouble = "") {
    find("#link").className = `badge ${tone}`;
    show(find("#link"), state);
    show(find("#trouble"), trouble);
    find("#trouble").hidden = !trouble;
    find("main").classList.toggle("stale", Boolean(trouble));
}

class Refusal extends Error {}

/** @param {string} path */
async function getJson(path) {
    const timeout = new AbortController();
    setTimeout(() => timeout.abort(), PATIENCE_MS);
    // A relative address would inherit any password in the page's own, which fetch refuses.
    const response = await fetch(new URL(path, location.origin + location.pathname).href, {signal: timeout.signal});
    if (response.status === 401 || response.status === 403)
        throw new Refusal(await response.text());
    if (!response.ok)
        throw new Error(response.statusText);
    return response.json();
}

/** The history comes in pieces, and starts afresh when the server does. */
async function catchUp() {
    for (;;) {
        /** @type {Status} */
        const status = await getJson(`status.json?after=${run.lastSample}`);
        if (status.run_id !== run.id) {
            run = newRun(status.run_id);
            continue;
        }
        run.samples = [...run.samples, ...status.samples].slice(-SAMPLES_KEPT);
        run.lastSample = status.last;
        if (status.more)
            continue;
        if (status.audit_number !== run.auditNumber)
            run.audit = await getJson("audit.json");
        run.auditNumber = status.audit_number;
        run.status = status;
        return status;
    }
}

/** Returns whether to go on. After a refusal, each try would make the browser ask for a password again. */
async function update() {
    let status;
    try {
        status = await catchUp();
    } catch (error) {
        if (error instanceof Refusal) {
            showLink("critical", "Refused", `${error.message} Then reload this page.`);
            return false;
        }
        const since = run.status ? ` These figures are from ${clock(run.status.unix_ms)}.` : "";
        showLink("critical", "Offline", `The server does not answer.${since} The page keeps trying.`);
        return true;
    }
    showLink(status.is_loading ? "notice" : "ok", status.is_loading ? "Loading data" : "Live");
    showFacts(status);
    showReport(status, run.audit);
    drawCharts();
    return true;
}

async function poll() {
    if (document.hidden || await update())
        setTimeout(poll, POLL_MS);
}

document.addEventListener("change", drawCharts);
window.addEventListener("resize", drawCharts);
poll();
