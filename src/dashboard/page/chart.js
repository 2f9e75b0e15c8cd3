// A card with a headline figure and a chart, which a pointer, a tap or the arrow keys can read point by point.

import {find, make, shape, show} from "./dom.js";

/**
 * @typedef {object} Point
 * @property {number} x from 0 at the left to 1 at the right
 * @property {number | null} y null leaves a gap
 * @property {number | null} [guide] a dashed line's height
 * @property {boolean} [marked]
 *
 * @typedef {object} Plot
 * @property {"line" | "dots" | "bars"} kind
 * @property {Point[]} points
 * @property {number} top of the y axis
 * @property {(y: number) => string} formatY
 * @property {string[]} xLabels evenly spaced, from one end to the other
 * @property {string} [guideName]
 * @property {string} [empty] said in the place of the data
 *
 * @typedef {{x: (x: number) => number, y: (y: number) => number, width: number}} Frame
 */

const MARGIN = {left: 54, right: 6, top: 8, bottom: 20};

/**
 * The least round number from `most` up whose half is round too.
 * @param {number} most @param {number} least
 */
export function roundTop(most, least) {
    const needed = Math.max(most, least), power = 10 ** Math.floor(Math.log10(needed));
    return power * ([1, 2, 3, 4, 6, 8].find(step => step * power >= needed) || 10);
}

/** @param {number} most */
export function roundTopBytes(most) {
    const unit = 1024 ** Math.floor(Math.log2(Math.max(most, 1)) / 10);
    return unit * Math.min(roundTop(most / unit, 1), 1024);
}

/** @param {Plot} plot @param {Frame} frame */
function drawAxes(plot, frame) {
    const levels = [0, plot.top / 2, plot.top].flatMap(level => {
        const y = Math.round(frame.y(level)) + 0.5;
        return [shape("line", {class: level ? "gridline" : "axis", x1: frame.x(0), x2: frame.x(1), y1: y, y2: y}),
            shape("text", {x: frame.x(0) - 7, y: y + 4, "text-anchor": "end"}, plot.formatY(level))];
    });
    const last = plot.xLabels.length - 1;
    return [...levels, ...plot.xLabels.map((label, i) => shape("text", {
        x: frame.x(i / last), y: frame.y(0) + 16, "text-anchor": i === 0 ? "start" : i === last ? "end" : "middle",
    }, label))];
}

/**
 * The unbroken stretches of a line, in pixels.
 * @param {Point[]} points @param {"y" | "guide"} field @param {Frame} frame
 */
function stretches(points, field, frame) {
    /** @type {number[][][]} */
    const all = [[]];
    for (const point of points) {
        const value = point[field];
        if (typeof value === "number")
            all[all.length - 1].push([frame.x(point.x), frame.y(value)].map(pixels => Number(pixels.toFixed(1))));
        else
            all.push([]);
    }
    return all.filter(stretch => stretch.length);
}

/** @param {Point} point @param {Frame} frame */
function drawDot(point, frame) {
    const [cx, cy] = [frame.x(point.x), frame.y(point.y || 0)];
    return shape("circle", {class: point.marked ? "dot marked" : "dot", cx, cy, r: point.marked ? 4.5 : 3});
}

/** @param {Plot} plot @param {Frame} frame */
function drawLine(plot, frame) {
    const line = stretches(plot.points, "y", frame), floor = frame.y(0);
    // "h0" makes a dot of a lone point.
    const trace = (/** @type {number[][][]} */ parts) => parts.map(part => `M${part.join(" ")}h0`).join("");
    return [
        shape("path", {class: "area", d: line.map(part => `M${part.join(" ")}V${floor}H${part[0][0]}z`).join("")}),
        shape("path", {class: "guide", d: trace(stretches(plot.points, "guide", frame))}),
        shape("path", {class: "line", d: trace(line)}),
        ...nameGuide(plot, frame),
        ...plot.kind === "dots" ? plot.points.map(point => drawDot(point, frame)) : [],
    ];
}

/**
 * At the right, clear of all of the dashed line.
 * @param {Plot} plot @param {Frame} frame
 */
function nameGuide(plot, frame) {
    const highest = Math.max(0, ...plot.points.map(point => point.guide || 0));
    const place = {x: frame.x(1), y: frame.y(highest) - 5, "text-anchor": "end"};
    return highest && plot.guideName ? [shape("text", place, plot.guideName)] : [];
}

/** @param {Plot} plot @param {Frame} frame */
function drawBars(plot, frame) {
    const width = 0.75 * frame.width / plot.points.length;
    return plot.points.filter(point => point.y).map(point => {
        const height = Math.max(frame.y(0) - frame.y(point.y || 0), 1.5);
        const [x, y] = [frame.x(point.x) - width / 2, frame.y(0) - height];
        return shape("rect", {class: point.marked ? "bar marked" : "bar", x, y, width, height, rx: 1});
    });
}

/** @param {Plot} plot @param {Point} point @param {Frame} frame */
function drawCursor(plot, point, frame) {
    const x = frame.x(point.x), line = shape("line", {class: "cursor", x1: x, x2: x, y1: frame.y(0), y2: MARGIN.top});
    return plot.kind === "bars" || point.y === null ? [line] : [line, drawDot(point, frame)];
}

/** Where the reader points, along the x axis of the charts that share it. */
export class Cursor {
    /** @param {() => void} redraw */
    constructor(redraw) {
        /** @type {number | null} */
        this.x = null;
        this.redraw = redraw;
    }

    /** @param {number | null} x */
    move(x) {
        this.x = x;
        this.redraw();
    }

    /**
     * The index of the nearest point, or -1.
     * @param {{x: number}[]} points
     */
    pick(points) {
        const x = this.x;
        const distances = x === null ? [] : points.map(point => Math.abs(point.x - x));
        return distances.indexOf(Math.min(...distances));
    }
}

export class Chart {
    /** @param {string} id the card's @param {Cursor} cursor */
    constructor(id, cursor) {
        this.card = find(`#${id}`);
        this.canvas = find(".chart", this.card);
        this.cursor = cursor;
        /** @type {Point[]} */
        this.points = [];
        this.canvas.tabIndex = 0;
        this.canvas.setAttribute("role", "img");
        this.canvas.addEventListener("pointerdown", event => this.takePointer(event));
        this.canvas.addEventListener("pointermove", event => this.takePointer(event));
        // A finger leaves as soon as it is lifted. Its reading stays until the chart loses the focus.
        this.canvas.addEventListener("pointerleave", event => event.pointerType === "touch" || cursor.move(null));
        this.canvas.addEventListener("click", event => this.takePointer(event));
        this.canvas.addEventListener("blur", () => cursor.move(null));
        this.canvas.addEventListener("keydown", event => this.takeKey(event));
    }

    /** @param {MouseEvent} event */
    takePointer(event) {
        const left = this.canvas.getBoundingClientRect().left + MARGIN.left;
        this.cursor.move((event.clientX - left) / this.frame(1).width);
    }

    /** @param {KeyboardEvent} event */
    takeKey(event) {
        const step = Number(event.key === "ArrowRight") - Number(event.key === "ArrowLeft");
        const at = this.cursor.pick(this.points), next = this.points[at < 0 ? this.points.length - 1 : at + step];
        if (event.key === "Escape")
            this.cursor.move(null);
        else if (step && next)
            this.cursor.move(next.x);
    }

    /** @param {number} top @returns {Frame} */
    frame(top) {
        const width = this.canvas.clientWidth - MARGIN.left - MARGIN.right;
        const height = this.canvas.clientHeight - MARGIN.top - MARGIN.bottom;
        return {x: x => MARGIN.left + x * width, y: y => MARGIN.top + (1 - y / top) * height, width};
    }

    /** @param {Plot} plot @param {string[]} headline a figure, and the words after it */
    draw(plot, [figure, remark]) {
        const frame = this.frame(plot.top), pointed = plot.points[this.cursor.pick(plot.points)];
        const size = {width: this.canvas.clientWidth, height: this.canvas.clientHeight};
        const svg = shape("svg", size, ...plot.points.length ? drawAxes(plot, frame) : [],
            ...(plot.kind === "bars" ? drawBars : drawLine)(plot, frame),
            ...pointed ? drawCursor(plot, pointed, frame) : []);
        this.points = plot.points;
        show(this.canvas, svg, ...plot.empty ? [make("p.empty", make("span", plot.empty))] : []);
        show(find(".figure", this.card), make("strong", figure), " ", make("span", remark));
        const title = find("h3", this.card).textContent;
        this.canvas.setAttribute("aria-label", `${title}: ${plot.empty || `${figure} ${remark}`}`);
    }
}
