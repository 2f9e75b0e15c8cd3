// The page's language. Texts are written in English, with %s for what varies, and chinese.js has their translations.

import {CHINESE, CHINESE_PHRASES, CHINESE_SENTENCES} from "./chinese.js";

export const isChinese = navigator.language.toLowerCase().startsWith("zh");

/**
 * A translation may name its arguments by number, as %2.
 * @param {string} template @param {(string | number)[]} values
 */
function fill(template, values) {
    let next = 0;
    return template.replace(/%([s1-9])/g, (_, place) => String(values[place === "s" ? next++ : Number(place) - 1]));
}

/** @param {string} english @param {(string | number)[]} values */
export function say(english, ...values) {
    return fill(isChinese && typeof CHINESE[english] === "string" ? CHINESE[english] : english, values);
}

/** @param {Record<string, string>} table @param {string} end @returns {[RegExp, string][]} */
function patterns(table, end) {
    const escape = (/** @type {string} */ text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
    return Object.entries(table).map(([english, chinese]) =>
        [new RegExp(`^${english.split("%s").map(escape).join("(.*?)")}${end}`), chinese]);
}

const SENTENCES = patterns(CHINESE_SENTENCES, "(?: |$)"), PHRASES = patterns(CHINESE_PHRASES, "$");

/** @param {string} value */
export function translatePhrase(value) {
    for (const [pattern, chinese] of isChinese ? PHRASES : []) {
        const match = pattern.exec(value);
        if (match)
            return fill(chinese, match.slice(1));
    }
    return value;
}

/**
 * A finding comes from the server in English. From the first sentence that has no translation, it stays so.
 * @param {string} message @returns {string}
 */
export function sayFinding(message) {
    for (const [pattern, chinese] of isChinese && message ? SENTENCES : []) {
        const match = pattern.exec(message);
        if (match)
            return fill(chinese, match.slice(1).map(translatePhrase)) + sayFinding(message.slice(match[0].length));
    }
    return message;
}

/** Translates what index.html says. */
export function translatePage() {
    if (!isChinese)
        return;
    document.documentElement.lang = "zh-CN";
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    for (let text; (text = texts.nextNode());)
        text.nodeValue = (text.nodeValue || "").replace(/\S(.*\S)?/, words => say(words));
    for (const element of Array.from(document.querySelectorAll("[aria-label]")))
        element.setAttribute("aria-label", say(element.getAttribute("aria-label") || ""));
}
