// Making elements and words. Text enters the page only as text nodes, so a name is never read as markup.

const byId = (id) => document.getElementById(id);

/** Attributes named like `onclick` are listeners. Children that are null, undefined or false are left out. */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child || child === 0) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function setChildren(element, ...children) {
  element.replaceChildren();
  fill(element, {}, children);
}

const numberText = (number) => number.toLocaleString("en-US");

const counted = (count, noun) => `${numberText(count)} ${noun}${count === 1 ? "" : "s"}`;

const fromTo = (values) => values.join(" → ");
const ratioText = (ratio) => `${ratio.toFixed(2)}×`;
const percentText = (share) => `${Number((100 * share).toPrecision(3))}%`;
const errorText = (error) => (error === null ? "not checked" : error === 0 ? "0" : error.toExponential(1));

function timeText(ms) {
  const size = Math.abs(ms);
  const [value, unit] = size >= 1000 ? [ms / 1000, "s"] : size >= 1 ? [ms, "ms"] : [ms * 1000, "µs"];
  return `${Math.abs(value) >= 999.5 ? Math.round(value) : value.toPrecision(3)} ${unit}`;
}

function sizeText(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["bytes", "KiB", "MiB", "GiB"][power]}`;
}
