// Making elements. A string always becomes a text node, so a key's name can never become markup.

import {say} from "./words.js";

/** @typedef {Node | string} Child */

/** @param {string} selector @param {ParentNode} within */
export function find(selector, within = document) {
    const found = within.querySelector(selector);
    if (!(found instanceof HTMLElement))
        throw new Error(`the page lacks ${selector}`);
    return found;
}

/** @param {string} tagAndClasses such as "p.empty" @param {Child[]} children */
export function make(tagAndClasses, ...children) {
    const [tag, ...classes] = tagAndClasses.split(".");
    const element = document.createElement(tag);
    element.classList.add(...classes);
    element.append(...children);
    return element;
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Child[]} children */
export function shape(tag, attributes, ...children) {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes))
        element.setAttribute(name, String(value));
    element.append(...children);
    return element;
}

/**
 * Touches only what differs, so that the reader's selection, focus and scrolling outlast an update.
 * @param {Element} parent @param {Child[]} children
 */
export function show(parent, ...children) {
    const nodes = children.map(child => typeof child === "string" ? new Text(child) : child);
    for (const surplus of [...parent.childNodes].slice(nodes.length))
        surplus.remove();
    nodes.forEach((node, i) => {
        const old = parent.childNodes[i];
        if (!old)
            parent.append(node);
        else if (old instanceof Element && old.cloneNode().isEqualNode(node.cloneNode()))
            show(old, ...node.childNodes);
        else if (!old.isEqualNode(node))
            old.replaceWith(node);
    });
}

/** @param {string} label @param {string[]} titles @param {Child[][]} rows */
export function table(label, titles, rows) {
    const head = make("thead", make("tr", ...titles.map(title => make("th", say(title)))));
    const body = make("tbody", ...rows.map(cells => make("tr", ...cells.map(cell => make("td", cell)))));
    const frame = make("div.scroll", make("table", head, body));
    frame.tabIndex = 0;
    frame.setAttribute("role", "group");
    frame.setAttribute("aria-label", say(label));
    return frame;
}

/**
 * One with too many columns for a phone, where each row becomes a few lines of labelled cells.
 * @param {string} label @param {string[]} titles @param {Child[][]} rows
 */
export function wideTable(label, titles, rows) {
    const frame = table(label, titles, rows);
    frame.classList.add("wide");
    frame.querySelectorAll("td").forEach(cell => cell.setAttribute("data-title", say(titles[cell.cellIndex])));
    return frame;
}

/** @param {string} words @param {(string | number)[]} values */
export const empty = (words, ...values) => make("p.empty", say(words, ...values));

/** @param {string} label @param {[string, number][]} parts a tag with classes, and a fraction, for each */
export function meter(label, parts) {
    const bar = make("div.meter", ...parts.filter(([, fraction]) => fraction).map(([tag, fraction]) => {
        const part = make(tag);
        part.style.width = `${100 * fraction}%`;
        return part;
    }));
    bar.title = label;
    bar.setAttribute("role", "img");
    return bar;
}

/**
 * The empty prefix stands for the keys under no other.
 * @param {string} prefix
 */
export function prefixName(prefix) {
    return prefix ? make("code", prefix) : make("i", say("no common prefix"));
}

/**
 * The value of a group of radio buttons.
 * @param {string} name
 */
export function chosen(name) {
    return /** @type {HTMLInputElement} */ (find(`input[name=${name}]:checked`)).value;
}
