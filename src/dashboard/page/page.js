// Polls the server once a second while the page is in view, and keeps the page up to date.

import {Ahead} from "./ahead.js";
import {find, make, show} from "./dom.js";
import {copyLine, showFindings} from "./findings.js";
import {clock, count, duration} from "./format.js";
import {Live} from "./live.js";
import {showReport} from "./report.js";
import {showRules} from "./rules.js";
import {say, translatePage} from "./words.js";

const POLL_MS = 1000;
const TIMEOUT_MS = 5000;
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

translatePage();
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
        [status.port ? say("%s on port %s", "%s", status.port) : "%s", say(status.is_replica ? "Replica" : "Primary")],
        [say(status.keys === 1 ? "%s key" : "%s keys", "%s"), count(status.keys)],
        [say(status.clients === 1 ? "%s client" : "%s clients", "%s"), count(status.clients)],
        [say("policy %s", "%s"), status.policy],
        [say("up %s", "%s"), duration(1000 * Math.max(Math.floor(status.uptime_ms / 1000), 1))],
        [say("version %s", "%s"), status.version],
    ];
    show(find("#facts"), ...facts.map(([words, fact]) => {
        const [before, after] = words.split("%s");
        return make("li", before, make("b", fact), after);
    }));
    document.title = `Ebb · ${location.hostname}:${status.port || location.port}`;
}

/** @param {string} tone @param {string} state @param {string} trouble */
function showLink(tone, state, trouble = "") {
    find("#link").className = `badge ${tone}`;
    show(find("#link"), say(state));
    show(find("#trouble"), trouble);
    find("#trouble").hidden = !trouble;
    find("main").classList.toggle("stale", Boolean(trouble));
}

class Refusal extends Error {}

/** @param {string} path */
async function getJson(path) {
    const timeout = new AbortController();
    setTimeout(() => timeout.abort(), TIMEOUT_MS);
    // A relative address would inherit any password in the page's own, which fetch refuses.
    const response = await fetch(new URL(path, location.origin + location.pathname).href,
        {signal: timeout.signal, headers: {"X-Requested-With": "fetch"}});
    if (response.status === 401 || response.status === 403)
        throw new Refusal(say("The server refuses this page: its password or its settings have changed."));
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

/** Returns whether to go on. After a refusal, each try would count as a failed login. */
async function update() {
    let status;
    try {
        status = await catchUp();
    } catch (error) {
        if (error instanceof Refusal) {
            showLink("critical", "Refused", error.message);
            find("#log-in").hidden = false;
            return false;
        }
        const since = run.status ? say("These figures are from %s.", clock(run.status.unix_ms)) : "";
        showLink("critical", "Offline", `${say("The server does not answer. The page keeps trying.")} ${since}`);
        return true;
    }
    const isTroubled = showFindings(status, run.audit);
    if (status.is_loading)
        showLink("notice", "Loading data");
    else if (status.why_not_ready || isTroubled)
        showLink("critical", status.why_not_ready ? "Not ready" : "In trouble");
    else
        showLink("ok", "Live");
    showFacts(status);
    showReport(status, run.audit);
    showRules(status);
    drawCharts();
    return true;
}

async function poll() {
    if (document.hidden || await update())
        setTimeout(poll, POLL_MS);
}

document.addEventListener("click", copyLine);
find("#log-in button").addEventListener("click", () => location.reload());
document.addEventListener("change", drawCharts);
window.addEventListener("resize", drawCharts);
poll();
