// The routes as a picture: topics, consumers, outputs and dead letters, with live figures.

import { app, routeStatus } from "../api.js";
import { h, visible } from "../dom.js";
import { compact, link, rate, routeLink } from "../format.js";
import { layout } from "../layout.js";
import { card, empty, heading, stateOf } from "../widgets.js";

const MARGIN = 24;
const shorten = (text, most) => (visible(text).length > most ? `${[...visible(text)].slice(0, most - 1).join("")}…` : text);

function build() {
  const [topics, consumers, edges] = [new Map(), [], []];
  const topic = (route, name, kind, href = link("messages", { group: route.group, topic: name })) => {
    const id = JSON.stringify([route.cluster ?? null, name]);
    if (!topics.has(id)) topics.set(id, { name, kind, href, width: Math.min(24, name.length) * 6.8 + 28, height: 30 });
    return topics.get(id);
  };
  for (const route of app.routes) {
    const node = { route, width: 168, height: 68 };
    consumers.push(node);
    if (!route.task) edges.push({ from: topic(route, route.topic, "", route.pattern ? routeLink(route.group, route.topic) : undefined), to: node, route });
    for (const it of route.lookups) edges.push({ from: topic(route, it.topic, "", link("tables")), to: node, kind: "lookup" });
    for (const it of route.produces) edges.push({ from: node, to: topic(route, it.topic) });
    if (route.deadLetters) {
      const href = link("dead-letters", { group: route.group, topic: route.topic });
      edges.push({ from: node, to: topic(route, route.deadLetters, "dead", href), kind: "dead" });
    }
  }
  if (app.produces.length) {
    const node = { name: app.name, href: link(""), kind: "outside", width: 120, height: 30 };
    consumers.push(node);
    for (const it of app.produces) edges.push({ from: node, to: topic({}, it.topic) });
  }
  const nodes = [...topics.values(), ...consumers];
  return { nodes, edges, ...layout(nodes, edges, 40, 20) };
}

function drawEdge({ from, to, via, isBack, kind, route }) {
  const [left, right] = isBack ? [to, from] : [from, to];
  // An edge that runs back is set apart from the one that it may return along.
  const shift = isBack ? 9 : 0;
  let [x, y] = [left.x + left.width, left.y + shift];
  let d = `M${x} ${y}`;
  for (const next of [...via, right]) {
    const middle = (x + next.x) / 2;
    d += `C${middle} ${y} ${middle} ${next.y + shift} ${next.x} ${next.y + shift}`;
    [x, y] = [next.x + next.width, next.y + shift];
    if (next !== right) d += `H${x}`;
  }
  const isFlowing = route && routeStatus(route)?.figures.rate > 0;
  return h("path.edge", { d, class: isFlowing ? "flowing" : kind, [isBack ? "marker-start" : "marker-end"]: "url(#arrow)" });
}

function drawNode({ route, name, kind, href, x, y, width, height }) {
  const frame = (rx) => h("rect", { x, y: y - height / 2, width, height, rx });
  const tip = (text) => h("title", { svg: true }, text);
  if (!route) return h("a.topic", { svg: true, href, class: kind }, tip(name), frame(15), h("text", { x: x + width / 2, y: y + 4 }, shorten(name, 24)));
  const [[state, tone], figures] = [stateOf(route), routeStatus(route)?.figures];
  const line = (kind, dy, text) => h("text", { class: kind, x: x + 12, y: y + dy }, text);
  return h(
    "a.consumer",
    { svg: true, href: routeLink(route.group, route.topic), class: tone },
    tip(`${route.handler} of ${route.name}, in the group ${route.group}: ${state}`),
    frame(10),
    h("circle", { cx: x + width - 15, cy: y - 17, r: 4 }),
    line("strong", -13, shorten(route.handler, 17)),
    line("muted", 4, shorten(tone === "good" ? route.group : `${route.group} · ${state}`, 26)),
    line("", 22, route.task ? shorten(`cron ${route.options["recurring.cron"]}`, 22) : `${rate(figures?.rate)} · lag ${compact(figures?.lag)}`),
  );
}

export default function graph() {
  if (!app.routes.length) return { render: () => empty("graph", "This app has no routes", "It only produces.") };
  const { nodes, edges, width, height } = build();
  const arrow = () => h("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 5, markerHeight: 5, orient: "auto-start-reverse" }, h("path", { d: "M0 0l8 4-8 4z" }));
  const [outerWidth, outerHeight] = [width + 2 * MARGIN, height + 2 * MARGIN];
  const frame = { viewBox: `${-MARGIN} ${-MARGIN} ${outerWidth} ${outerHeight}`, width: outerWidth, height: outerHeight };
  const key = (kind, text) => h("span.key.muted.small", { class: kind }, text);
  const render = () => [
    heading("Graph", "How messages flow through the app. Choose a consumer for its partitions, or a topic for its messages."),
    card("Routes", h("div.scroll.canvas", h("svg.graph", frame, h("defs", arrow()), edges.map(drawEdge), nodes.map(drawNode))), key("", "Messages"), key("dead", "Dead letters"), key("lookup", "Lookups")),
  ];
  return { render };
}
