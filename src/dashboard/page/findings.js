// The findings: those of this moment, which come with each status, and those of the last audit.

import {find, make, show} from "./dom.js";
import {count} from "./format.js";
import {say, sayFinding} from "./words.js";

const LEVELS = ["critical", "warning", "notice"];
const COPIED_MS = 2000;
/** @type {Record<string, string[]>} */
const COUNTED_LEVELS = {
    critical: ["%s critical", "%s critical"],
    warning: ["%s warning", "%s warnings"],
    notice: ["%s notice", "%s notices"],
};

/** @param {Status} status */
export function whyNoAudit(status) {
    return say(status.audits ? "Waiting for the first audit."
        : "http-audit-interval is 0. Run EBB AUDIT to fill this in.");
}

/** @param {string} label @param {string} line */
export function lineToCopy(label, line) {
    const button = make("button.copy", make("span.before", say("Copy")), make("span.after", say("Copied")));
    button.setAttribute("aria-label", `${say("Copy")}: ${line}`);
    return [make("dt", say(label)), make("dd", make("code", line), button)];
}

/**
 * The clipboard's own interface exists only on localhost and over HTTPS; copying a selection works everywhere.
 * @param {MouseEvent} event
 */
export function copyLine(event) {
    const button = event.target instanceof Element && event.target.closest("button.copy");
    if (!button || !button.previousElementSibling)
        return;
    getSelection()?.selectAllChildren(button.previousElementSibling);
    if (document.execCommand("copy"))
        find(".after", button).animate({opacity: [1, 1]}, COPIED_MS);
}

/** @param {Finding} finding */
function describeFinding(finding) {
    const examples = finding.examples.flatMap(key => [" ", make("code", key)]);
    const lines = finding.steps.flatMap(step => lineToCopy(step.label, step.line));
    if (finding.directive_text)
        lines.push(...lineToCopy("To keep the setting, add this to the configuration file", finding.directive_text));
    return make("li.finding", make(`span.badge.${finding.severity}`, say(finding.severity)),
        make("div", make("p", sayFinding(finding.message_text)),
            ...examples.length ? [make("p.examples", say("Keys such as"), ...examples)] : []),
        make("dl", ...lines));
}

/** @param {Finding[]} findings @param {boolean} isComplete */
function showVerdict(findings, isComplete) {
    const badges = LEVELS.flatMap(level => {
        const total = findings.filter(finding => finding.severity === level).length;
        return total ? [make(`span.badge.${level}`, say(COUNTED_LEVELS[level][Number(total > 1)], count(total)))] : [];
    });
    show(find("#verdict"), ...badges.length || !isComplete ? badges : [make("span.badge.ok", say("No findings"))]);
}

/**
 * Returns whether something is critical at this moment.
 * @param {Status} status @param {Audit | null} audit
 */
export function showFindings(status, audit) {
    const all = [...status.findings, ...audit ? audit.findings.filter(finding => !finding.is_live) : []];
    const [critical, ...others] = LEVELS.map(level => all.filter(finding => finding.severity === level));
    const rest = others.flat().map(describeFinding);
    showVerdict(all, audit !== null);
    find("#urgent").hidden = !critical.length;
    show(find("#urgent ul"), ...critical.map(describeFinding));
    const remark = !audit ? whyNoAudit(status)
        : audit.omitted_findings ? say("There is no room for %s more. Mend these first.", audit.omitted_findings)
            : critical.length ? say("The critical findings are at the top of the page.")
                : rest.length ? "" : say("Nothing to fix: the limit, the policy and the TTLs look sound.");
    show(find("#findings"), make("ul", ...rest), ...remark ? [make("p.empty", remark)] : []);
    return status.findings.some(finding => finding.severity === "critical");
}
