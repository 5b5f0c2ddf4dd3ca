// The parts that all pages are made of.

import { app, groupStatus, routeStatus } from "./api.js";
import { h } from "./dom.js";
import { moment, relative, sentence } from "./format.js";

const ICONS = {
  overview: "M3 12h4l3-8 4 16 3-8h4",
  graph: "M3 9h6v6H3zM15 3h6v6h-6zM15 15h6v6h-6zM9 12h3m0 0V6h3m-3 6v6h3",
  messages: "M4 5h16v14H4zM4 7l8 6 8-6",
  "dead-letters": "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
  schedules: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 7v5l3 2",
  tasks: "M4 11V9a3 3 0 0 1 3-3h13l-3-3m3 10v2a3 3 0 0 1-3 3H4l3 3",
  tables: "M4 4h16v16H4zM4 10h16M4 15h16M10 10v10",
  orders: "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1",
  good: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM8 12.5l3 3 5-6",
  alert: "M12 4L2.5 20h19zM12 10v4m0 3v.01",
  pause: "M9 5v14M15 5v14",
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M9 12h10",
};

export const icon = (name) => h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: ICONS[name] }));
export const badge = (text, tone) => h("span.badge", { class: tone }, text);
export const button = (label, onclick, attributes) => h("button", { type: "button", onclick, ...attributes }, label);
export const field = (label, control) => h("label.field", label, control);
export const when = (time) => h("time", { title: moment(time) }, relative(time));
export const twoLines = (first, second) => h("div", h("div", first), h("div.muted.small", second));

/** A button that changes something. A read-only dashboard has none. */
export const action = (...rest) => !app.read_only && button(...rest);
export const actions = (...buttons) => h("div.actions", buttons);

/** `options` are pairs of a value and its label. */
export function select(attributes, options, chosen) {
  return h("select", attributes, options.map(([value, label]) => h("option", { value, selected: String(value) === String(chosen) }, label)));
}

export function heading(title, subtitle, ...buttons) {
  return h("div.heading", h("div", h("h1", title), h("p.muted", subtitle)), actions(buttons));
}

export function card(title, body, ...buttons) {
  return h("section.card", h("header", h("h2", title), actions(buttons)), body);
}

export const facts = (pairs) => h("dl.facts", pairs.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))));

/** Each column is `[title, cell of a row, class]`. On a phone, each row is a block with the titles as labels. */
export function table(columns, rows) {
  const shown = columns.filter(Boolean);
  const head = shown.map(([title, , kind]) => h("th", { class: kind, scope: "col" }, title));
  const cells = (row) => shown.map(([title, cell, kind]) => h("td", { class: kind, "data-label": title }, cell(row)));
  return h("div.scroll", h("table", h("thead", h("tr", head)), h("tbody", rows.map((row) => h("tr", cells(row))))));
}

export const empty = (picture, title, text) => h("div.empty", icon(picture), h("strong", title), h("p.muted", text));
export const loading = (text) => h("div.empty", { "aria-busy": "true" }, h("span.spinner"), h("p.muted", text));

export function notice(tone, title, text, ...buttons) {
  return h("div.notice", { class: tone }, icon("alert"), h("div", h("strong", title), h("p", text)), actions(buttons));
}

export const failure = ({ error, help }, ...buttons) => notice("bad", sentence(error), sentence(help), buttons);

/** Shows a resource's data through `show`, or why there is none. */
export function loaded(resource, waitText, show) {
  const again = button("Try again", () => resource.load());
  if (resource.failure) return failure(resource.failure, again);
  return resource.data ? show(resource.data) : loading(waitText);
}

/** A route's state, as a word and a tone. */
export function stateOf(route) {
  const [group, figures] = [groupStatus(route.group), routeStatus(route)?.figures];
  if (!group?.loaded || group.failure || group.late) return ["Unknown", "quiet"];
  if (!figures) return [route.pattern ? "No topics" : "No topic", route.pattern ? "quiet" : "bad"];
  const share = (part, word) => (part < figures.partitions && !route.task ? `${part} of ${figures.partitions} ${word.toLowerCase()}` : word);
  if (figures.failing) return [share(figures.failing, "Failing"), "bad"];
  if (figures.paused) return [share(figures.paused, "Paused"), "warn"];
  if (figures.unreported) return [share(figures.unreported, "Not running"), "warn"];
  return ["Running", "good"];
}
