// Number formatting that matches the terminal's, and DOM helpers that never parse markup.

// Sentinel values, as in model/rows.py.
const NONE = -1;
const UNKNOWN = -2;

const integerFormat = new Intl.NumberFormat("en-US");

function formatOneDecimal(value) {
  // Python rounds an exact tie to even, and toFixed rounds it up.
  return (value % 1 === 0.25 ? value - 0.01 : value).toFixed(1);
}

function formatSize(bytes) {
  if (bytes < 1000) return `${bytes} B`;
  const units = ["kB", "MB", "GB", "TB"];
  const power = units.findIndex((_, index) => bytes / 1000 ** (index + 1) < 999.95);
  return `${formatOneDecimal(bytes / 1000 ** (power + 1))} ${units[power]}`;
}

/** Format `value`, which is null if it is unknown or does not apply. */
function formatNumber(metric, value, signed = false) {
  if (value === null) return "\u2013";
  const sign = value < 0 ? "-" : signed && value ? "+" : "";
  return sign + (metric === "bytes" ? formatSize : integerFormat.format)(Math.abs(value));
}

function formatPercentage(part, total) {
  const fraction = total ? part / total : 0;
  if (fraction > 0 && fraction < 0.0005) return "<0.1%";
  return fraction >= 0.9995 && fraction < 1 ? ">99.9%" : `${formatOneDecimal(fraction * 100)}%`;
}

function formatCount(count, noun, plural = `${noun}s`) {
  return `${integerFormat.format(count)} ${count === 1 ? noun : plural}`;
}

function toNullable(value) {
  return value < 0 ? null : value;
}

function getDirectionClass(growth) {
  return growth > 0 ? "grew" : growth < 0 ? "shrank" : "same";
}

const getElement = (id) => document.getElementById(id);

/** Create an element from child elements or text. Falsy children are omitted. */
function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function createBar(fraction, className = "") {
  const fill = createElement("span", { className });
  fill.style.width = `${100 * fraction}%`;
  return createElement("span", { className: "bar" }, fill);
}
