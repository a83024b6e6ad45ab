// Making elements, and writing figures. Text is only ever appended as text, since names come from outside files.
const one = (selector) => document.querySelector(selector);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const faint = (...children) => html("span", { class: "faint" }, children);
const tag = (tone, text) => html("span", { class: `tag ${tone}` }, text);
const empty = (text) => html("p", { class: "empty faint" }, text);
const heading = (title, remark) => html("h2", null, title, remark && html("small", null, remark));
const panel = (id, title, remark, ...children) =>
  html("section", { class: "panel", id }, html("h3", null, title, remark && html("small", null, remark)), children);
const between = (items, separator) => items.flatMap((item, index) => (index ? [separator, item] : [item]));
const range = (first, last) => Array.from({ length: Math.max(last - first + 1, 0) }, (_, index) => first + index);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const geomean = (values) => Math.exp(sum(values.map(Math.log)) / values.length);
const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.round(share * (values.length - 1))];

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function figure(value, unit = "") {
  const digits = value >= 1000 ? Math.round(value).toLocaleString("en") : String(Number(value.toPrecision(3)));
  return digits + ({ x: "×", "%": "%", "": "" }[unit] ?? `\u00a0${unit}`);
}

function percent(ratio) {
  if (ratio >= 3) return figure(ratio, "x");
  if (ratio > 0 && ratio <= 1 / 3) return `1/${figure(1 / ratio, "x")}`;
  const change = Math.abs(100 * ratio - 100);
  return `${change < 0.05 ? "" : ratio > 1 ? "+" : "−"}${change.toFixed(change < 10 ? 1 : 0)}%`;
}
