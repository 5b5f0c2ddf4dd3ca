// Whether all is well: problems first, then each route's figures and the processes.

import { app, routeStatus, status } from "../api.js";
import { charts, sparkline } from "../chart.js";
import { h } from "../dom.js";
import { bytes, count, duration, plural, rate, routeLink } from "../format.js";
import { paused, problem } from "../problems.js";
import { badge, card, empty, heading, icon, loading, stateOf, table, twoLines } from "../widgets.js";

function verdict({ groups, problem_count: problems }, pauses) {
  if (status.failure || groups.some((it) => it.failure || it.late)) return ["warn", "alert", "The state is not known"];
  if (problems) return ["bad", "alert", `${plural(problems, "problem needs", "problems need")} attention`];
  if (groups.some((it) => !it.loaded)) return ["quiet", "schedules", "Asking the processes…"];
  return pauses.length ? ["warn", "pause", `No problems, and ${plural(pauses.length, "pause")}`] : ["good", "good", "All is well"];
}

function routes() {
  const figure = (key, format) => (route) => format(routeStatus(route)?.figures[key]);
  return table(
    [
      ["Route", (it) => twoLines(h("a.strong", { href: routeLink(it.group, it.topic) }, it.name), `${it.group} · ${it.handler}`), "lead"],
      ["State", (it) => badge(...stateOf(it))],
      ["Rate", (it) => h("div.trend", sparkline(routeStatus(it)?.rates ?? []), h("span", figure("rate", rate)(it))), "number"],
      ["Lag", figure("lag", count), "number"],
      ["Behind by", figure("lag_seconds", duration), "number"],
      ["Failures", figure("failures", count), "number"],
      ["Dead letters", (it) => (it.deadLetters ? figure("dead_letters", count)(it) : "–"), "number"],
    ],
    app.routes,
  );
}

/** A process reports once for each of its groups. */
function processesOf(groups) {
  const reports = groups.flatMap(({ group, processes }) => processes.map((it) => ({ ...it, group })));
  return [...Map.groupBy(reports, (it) => it.id).values()].sort((a, b) => a[0].id.localeCompare(b[0].id));
}

const PROCESS_COLUMNS = [
  ["Process", ([it]) => twoLines(it.host, `pid ${it.pid} · ${it.id}`), "lead"],
  ["Groups", (all) => all.map((it) => it.group).join(", ")],
  ["Release", ([it]) => it.version],
  ["Partitions", (all) => count(all.reduce((sum, it) => sum + it.partitions, 0)), "number"],
  ["Buffered", ([it]) => bytes(it.buffered_bytes), "number"],
];

function render() {
  if (!app.routes.length) return empty("overview", "This app has no routes", "It only produces, so there is nothing to watch.");
  if (!status.data) return loading("Asking the processes…");
  const { groups, problems, problem_count, total, history } = status.data;
  const pauses = groups.flatMap(({ group, pauses }) => pauses.map((it) => paused(group, it)));
  const [[tone, picture, title], processes] = [verdict(status.data, pauses), processesOf(groups)];
  const size = [plural(app.routes.length, "route"), plural(total.partitions, "partition"), plural(processes.length, "process", "processes")];
  const isLoaded = groups.some((it) => it.loaded);
  return [
    heading([h("span.verdict", { class: tone }, icon(picture)), title], isLoaded ? size.join(" · ") : size[0]),
    h("div.stack", problems.map(problem), problem_count > problems.length && h("p.muted", `And ${count(problem_count - problems.length)} more. Each route's page lists its failing partitions first.`), pauses),
    charts(isLoaded ? total : null, history),
    card("Routes", routes()),
    processes.length > 0 && card("Processes", table(PROCESS_COLUMNS, processes)),
  ];
}

export default () => ({ render });
