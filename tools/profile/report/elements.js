// Builds DOM elements and formats numbers. Strings only ever become text nodes or attribute values.

function fillElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  fillElement(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fillElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const maxBy = (items, of) => items.reduce((best, item) => (of(item) > of(best) ? item : best));
const color = (index) => `var(--c${index})`;

const number = (value) =>
  value.toLocaleString("en-US", value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
const compact = (value) => value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const fixed = (value, digits) =>
  value.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const percent = (fraction, digits = 0) => `${fixed(100 * fraction, digits)}\u00a0%`;
const millis = (ms) => fixed(ms, ms >= 99.95 ? 0 : ms >= 9.995 ? 1 : 2);
const dollars = (amount) => `$${amount < 0.1 ? number(+amount.toPrecision(2)) : fixed(amount, amount < 100 ? 2 : 0)}`;

/** Formats a value in the largest of the [name, size] units that the value reaches. */
function inUnits(value, units) {
  const [name, size] = units.findLast(([, size]) => value >= size) ?? units[0];
  return `${number(value / size)}\u00a0${name}`;
}
const byteSize = (bytes) => inUnits(bytes, [["KiB", 2 ** 10], ["MiB", 2 ** 20], ["GiB", 2 ** 30], ["TiB", 2 ** 40]]);
const duration = (seconds) => inUnits(seconds, [["ms", 1e-3], ["s", 1], ["min", 60], ["h", 3600], ["days", 86400]]);

const badge = (source) => html("span", { class: `badge ${source}` }, source);
const strong = (text) => html("strong", {}, text);
const note = (...text) => html("p", { class: "note" }, text);

/** A section has a question as its heading, a one-sentence answer, and the supporting data. */
function section(id, question, source, answer, ...evidence) {
  return html("section", { id, "aria-label": question },
    html("div", { class: "title" }, html("h2", {}, question), badge(source)),
    html("p", { class: "answer" }, answer), evidence);
}

/** A column is left-aligned if its heading starts with "<". */
function table(headings, body) {
  const heading = (text) =>
    html("th", { scope: "col", class: text[0] === "<" ? "left" : undefined }, text.replace("<", ""));
  return html("div", { class: "scroll" },
    html("table", {}, html("thead", {}, html("tr", {}, headings.map(heading))), body));
}
const cell = (content, kind) => html("td", { class: kind }, content);

/** Each part is {value, color}. */
function stackedBar(parts, fraction = 1) {
  const whole = sum(parts, (part) => part.value);
  return html("div", { class: "stack", style: { width: `${100 * fraction}%` } },
    parts.filter((part) => part.value > 0).map((part) =>
      html("span", { style: { flex: part.value / whole, background: part.color } })));
}

/** Each entry is {name, color}, with an optional text. */
function legend(entries) {
  return html("ul", { class: "legend" }, entries.map((entry) =>
    html("li", {}, html("span", { class: "swatch", style: { background: entry.color } }),
      entry.name, entry.text && [" ", html("b", {}, entry.text)])));
}
