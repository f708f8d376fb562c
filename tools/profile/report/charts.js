// Draws SVG charts. Each chart is one tab stop, and the arrow keys move through its points.

/** Returns round tick values that cover [low, high]: powers of ten, or steps of 1, 2 or 5 from zero. */
function ticksOver(low, high, isLog) {
  if (isLog) {
    const first = Math.floor(Math.log10(low)), last = Math.max(Math.ceil(Math.log10(high)), first + 1);
    const factors = last - first > 3 ? [1] : [1, 2, 5];
    const all = Array.from({ length: last - first + 1 }, (_, i) => factors.map((f) => f * 10 ** (first + i))).flat();
    const start = all.findLastIndex((tick) => tick <= low);
    return all.slice(start, Math.max(all.findIndex((tick) => tick >= high), start + 1) + 1);
  }
  const decade = 10 ** Math.floor(Math.log10(high / 5));
  const step = [1, 2, 5, 10].map((factor) => factor * decade).find((size) => high / size <= 5);
  return Array.from({ length: Math.ceil(high / step) + 1 }, (_, i) => i * step);
}

function scaleOf({ ticks, isLog }, from, to) {
  const along = isLog ? Math.log : (value) => value;
  const first = along(ticks[0]), last = along(ticks.at(-1));
  return (value) => from + ((along(value) - first) / (last - first)) * (to - from);
}

class Chart {
  /** An axis is {title, ticks, isLog, format}. */
  constructor(description, x, y, { width = 520, height = 290 } = {}) {
    this.box = { left: 52, right: width - 18, top: 28, bottom: height - 42 };
    const { left, right, top, bottom } = this.box;
    this.x = scaleOf(x, left, right);
    this.y = scaleOf(y, bottom, top);
    this.points = [];
    this.taken = [];
    this.element = svg("svg",
      { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description, tabindex: 0,
        onkeydown: (event) => this.onKey(event), onblur: () => this.show(-1) },
      y.ticks.map((tick) => [
        svg("line", { class: "grid", x1: left, x2: right, y1: this.y(tick), y2: this.y(tick) }),
        svg("text", { x: left - 8, y: this.y(tick) + 4, "text-anchor": "end" }, (y.format ?? compact)(tick))]),
      x.ticks.map((tick) => [
        svg("line", { class: "grid", x1: this.x(tick), x2: this.x(tick), y1: bottom, y2: bottom + 5 }),
        svg("text", { x: this.x(tick), y: bottom + 19, "text-anchor": "middle" }, (x.format ?? compact)(tick))]),
      svg("text", { x: 0, y: 11, "font-weight": 600 }, y.title),
      svg("text", { x: (left + right) / 2, y: height - 3, "text-anchor": "middle", "font-weight": 600 }, x.title));
  }

  line(pairs, stroke, dashes) {
    const points = pairs.map(([x, y]) => `${this.x(x)},${this.y(y)}`).join(" ");
    this.element.append(svg("polyline", { points, style: { stroke }, "stroke-dasharray": dashes }));
  }

  /** A hollow dot marks a prediction. */
  dot(x, y, tip, { tint, radius = 4, isHollow = false, opacity = 1 }) {
    const index = this.points.length, cx = this.x(x), cy = this.y(y);
    const circle = svg("circle",
      { cx, cy, r: radius, "stroke-width": isHollow ? 2 : 1, "fill-opacity": opacity,
        style: { fill: isHollow ? "var(--card)" : tint, stroke: isHollow ? tint : "var(--card)" },
        onpointerenter: () => this.show(index), onpointerleave: () => this.show(-1) });
    this.points.push({ circle, tip });
    this.taken.push([cx - radius, cy - radius, cx + radius, cy + radius]);
    this.element.append(circle);
  }

  /** Places a label next to the point, or omits it if it would cover a dot or an earlier label. */
  label(x, y, text, gap = 9) {
    const width = 6.3 * text.length, height = 13, { left, right, top, bottom } = this.box;
    const corners = [[-width / 2, -gap - height], [-width / 2, gap], [gap, -height / 2], [-gap - width, -height / 2],
      [gap / 2, -gap - height], [gap / 2, gap], [-width, -gap - height], [-width, gap]];
    const free = corners
      .map(([dx, dy]) => [this.x(x) + dx, this.y(y) + dy, this.x(x) + dx + width, this.y(y) + dy + height])
      .find((a) => a[0] >= left && a[2] <= right + 16 && a[1] >= top - 12 && a[3] <= bottom &&
        this.taken.every((b) => a[2] < b[0] || b[2] < a[0] || a[3] < b[1] || b[3] < a[1]));
    if (!free) return;
    this.taken.push(free);
    this.element.append(svg("text",
      { class: "label", x: free[0] + width / 2, y: free[3] - 2.5, "text-anchor": "middle" }, text));
  }

  onKey(event) {
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") this.show(-1);
    if (!step) return;
    event.preventDefault();
    this.show(((this.shown ?? -1) + step + this.points.length) % this.points.length);
  }

  show(index) {
    const tip = document.getElementById("tip"), point = this.points[index];
    this.points[this.shown]?.circle.classList.remove("current");
    this.shown = index;
    tip.hidden = !point;
    if (!point) return;
    point.circle.classList.add("current");
    tip.textContent = point.tip;
    tip.style.left = 0;
    const dot = point.circle.getBoundingClientRect(), room = document.documentElement.clientWidth - tip.offsetWidth;
    tip.style.left = `${scrollX + Math.max(4, Math.min(dot.x + dot.width / 2 - tip.offsetWidth / 2, room - 4))}px`;
    tip.style.top = `${scrollY + dot.y - tip.offsetHeight - 8}px`;
  }
}
