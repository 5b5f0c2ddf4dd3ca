// Charts of the last few minutes.

import { h, redraw } from "./dom.js";
import { compact, duration, moment, rate } from "./format.js";

const [WIDTH, HEIGHT] = [300, 72];
const [SHORTEST_SPAN, LONGEST_SPAN] = [60_000, 300_000];
/** Points that are further apart have a time between them in which nothing was read. */
const GAP = 7000;

const SERIES = [
  ["rate", "Throughput", rate, "accent"],
  ["lag", "Lag in messages", compact, "teal"],
  ["lag_seconds", "Lag in time", duration, "warn"],
  ["failure_rate", "Failures", rate, "bad"],
];

/** The time under the pointer, which all four charts show. */
let pointedAt = null;

/** `runs` are lists of `[x, y]`, each drawn as a line with the area below it. */
function curve(runs, height) {
  const line = (run) => `M${run.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}h0`;
  const area = (run) => `${line(run)}V${height}H${run[0][0].toFixed(1)}z`;
  return [h("path.area", { d: runs.map(area).join("") }), h("path.line", { d: runs.map(line).join("") })];
}

export function sparkline(values) {
  const known = values.filter((value) => value != null);
  const top = Math.max(...known, 1) * 1.2;
  const run = known.map((value, index) => [96 - (known.length - 1 - index) * (96 / 29), 23 - (22 * value) / top]);
  return h("svg.spark.accent", { viewBox: "0 0 96 24", "aria-hidden": "true" }, curve(run.length ? [run] : [], 24));
}

/** The current `figures`, each with its `history`. */
export function charts(figures, history) {
  const end = history.at(-1)?.at ?? 0;
  const points = history.filter((point) => end - point.at <= LONGEST_SPAN);
  const span = Math.max(SHORTEST_SPAN, end - (points[0]?.at ?? end));
  const x = (at) => WIDTH * (1 - (end - at) / span);
  const pointed = pointedAt && points.findLast((point) => point.at <= pointedAt);
  const point = (at) => {
    pointedAt = at;
    redraw();
  };
  const onpointermove = (event) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    point(end - span * (1 - (event.clientX - left) / width) + 1000);
  };

  const chart = ([key, title, format, tone]) => {
    const known = points.filter((it) => it[key] != null);
    const peak = Math.max(0, ...known.map((it) => it[key]));
    const runs = [];
    known.forEach((it, index) => {
      if (!index || it.at - known[index - 1].at > GAP) runs.push([]);
      runs.at(-1).push([x(it.at), HEIGHT - 1 - ((HEIGHT - 6) * it[key]) / Math.max(peak, 1)]);
    });
    const cursor = pointed && h("line.cursor", { x1: x(pointed.at), x2: x(pointed.at), y1: 0, y2: HEIGHT });
    const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" };
    return h(
      "figure.card.chart",
      h("figcaption", h("span.muted", title), h("strong", format((pointed || figures)?.[key]))),
      h("svg", { ...frame, class: tone, onpointermove, onpointerleave: () => point(null) }, curve(runs, HEIGHT), cursor),
      h("footer.muted.small", h("span", pointed ? moment(pointed.at).slice(11) : `last ${duration(span / 1000)}`), h("span", `peak ${format(peak)}`)),
    );
  };
  return h("div.charts", SERIES.map(chart));
}
