// Numbers, times and links as text.

const NONE = "–";
const grouped = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n) => (n == null ? NONE : grouped.format(n));
export const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
export const compact = (n) => (n == null ? NONE : short.format(n < 10 ? Math.round(n * 10) / 10 : Math.round(n)));
export const rate = (n) => (n == null ? NONE : `${compact(n)}/s`);
export const sentence = (text) => text && text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
export const withoutPaths = (type) => type.replace(/\w+::/g, "");

export function duration(seconds) {
  if (seconds == null) return NONE;
  const units = [["d", 86400, "h", 3600], ["h", 3600, "min", 60], ["min", 60, "s", 1]];
  const whole = Math.round(Number(seconds));
  const [large, size, small, step] = units.find((unit) => whole >= unit[1]) ?? [];
  if (!large) return `${whole} s`;
  const rest = Math.floor((whole % size) / step);
  return `${Math.floor(whole / size)} ${large}${rest ? ` ${rest} ${small}` : ""}`;
}

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, Number(n))) / 10));
  return `${Number((Number(n) / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** In UTC, as the commands and the log have it. `time` is in milliseconds, or text. */
export function moment(time) {
  const date = new Date(time ?? NaN);
  return isNaN(date) ? String(time ?? NONE) : date.toISOString().replace("T", " ").replace(/\.\d+Z/, " UTC");
}

export function relative(time) {
  const seconds = (new Date(time ?? NaN) - Date.now()) / 1000;
  if (isNaN(seconds)) return NONE;
  return Math.abs(seconds) < 1 ? "now" : seconds > 0 ? `in ${duration(seconds)}` : `${duration(-seconds)} ago`;
}

export function query(parameters = {}) {
  const text = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null && value !== ""));
  return text.size ? `?${text}` : "";
}

/** A page's address. It has all of the page's state, so that it can be passed on. */
export const link = (page, parameters) => `#/${page}${query(parameters)}`;
export const routeLink = (group, topic) => link("route", { group, topic });
export const messageLink = (group, topic, partition, from) => link("messages", { group, topic, partition, from });
