// Figures as a person reads them, in the same units as the audit's findings.

import {say} from "./words.js";

const whole = new Intl.NumberFormat("en-US", {maximumFractionDigits: 0});
const threeDigits = new Intl.NumberFormat("en-US", {maximumSignificantDigits: 3});
const short = new Intl.NumberFormat("en-US", {notation: "compact", maximumSignificantDigits: 3});

/** @type {[string, number][]} */
const TIME_UNITS = [["d", 86400000], ["h", 3600000], ["min", 60000], ["s", 1000]];

/** @param {number} amount */
export const count = amount => (amount < 10 ? threeDigits : whole).format(Number(amount.toFixed(1)));
/** @param {number} amount */
export const compact = amount => short.format(amount);
/** @param {number} amount */
export const keys = amount => say(amount === 1 ? "%s key" : "%s keys", count(amount));
/** @param {number} fraction */
export const percent = fraction => `${Number((100 * fraction).toFixed(1))}%`;
/** @param {number} unixMs */
export const clock = unixMs => new Date(unixMs).toLocaleTimeString();

/**
 * Never 0% for some, nor 100% for less than all.
 * @param {number} part @param {number} all
 */
export function share(part, all) {
    const hundredths = all ? 100 * part / all : 0;
    if (hundredths > 0 && hundredths < 1)
        return "<1%";
    return hundredths > 99 && hundredths < 100 ? ">99%" : `${Math.round(hundredths)}%`;
}

/** @param {number} amount */
export function bytes(amount) {
    let power = 0;
    for (; amount >= 1024; amount /= 1024)
        power++;
    return power ? `${Number(amount.toFixed(1))} ${"KMGTPE"[power - 1]}iB` : `${Math.round(amount)} B`;
}

/** @param {number} ms */
export function duration(ms) {
    const at = TIME_UNITS.findIndex(([, unitMs]) => ms >= unitMs);
    if (at < 0)
        return `${count(ms)} ${say("ms")}`;
    const [[name, unitMs], next] = TIME_UNITS.slice(at);
    if (!next)
        return `${Number((ms / unitMs).toFixed(ms < 10000 ? 1 : 0))} ${say(name)}`;
    const rest = Math.floor(ms % unitMs / next[1]);
    return `${Math.floor(ms / unitMs)} ${say(name)}${rest ? ` ${rest} ${say(next[0])}` : ""}`;
}
