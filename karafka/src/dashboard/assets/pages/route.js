// One route: its figures, its partitions with their holders, its latest errors and its options.

import { pause, reset, resume, retry, skip } from "../actions.js";
import { Resource, findRoute, groupStatus, routeStatus, status } from "../api.js";
import { charts } from "../chart.js";
import { h } from "../dom.js";
import { count, duration, link, messageLink, plural } from "../format.js";
import { paused, problem } from "../problems.js";
import { action, actions, badge, card, empty, facts, heading, loaded, loading, stateOf, table, twoLines, when } from "../widgets.js";

function state(it) {
  if (!it.reported) return badge(it.holder ? "No answer" : "Not held", "warn");
  if (it.paused) return badge("Paused", "warn");
  if (it.backoff_millis != null) return badge(`Retry in ${duration(it.backoff_millis / 1000)}`, "bad");
  if (it.failing_offset != null) return badge("Retrying", "bad");
  return it.stall ? badge(`Stalled for ${duration(it.stall.seconds)}`, "bad") : badge("Running", "good");
}

function partitionTable(route, partitions) {
  const { group } = route;
  const holder = (it) => {
    const process = groupStatus(group)?.processes.find(({ id }) => id === it.holder);
    return process ? `${process.host} · ${process.pid}` : (it.holder ?? "–");
  };
  const name = (it) => `${it.topic}/${it.partition}`;
  const buttons = ({ topic, partition, ...it }) => {
    const place = { group, topic, partition };
    const own = (label, run) => action(label, () => run({ ...place, offset: it.failing_offset ?? it.offset }), { "aria-label": `${label} ${name(place)}` });
    return actions(
      (it.backoff_millis != null || it.parked > 0) && own("Retry", retry),
      !route.scheduler && (it.paused ? own("Resume", resume) : own("Pause", pause)),
      !route.scheduler && !route.task && [(it.failing_offset != null || (it.paused && it.lag > 0)) && own("Skip", skip), own("Reset", reset)],
    );
  };
  return table(
    [
      ["Partition", (it) => twoLines(h("a.strong", { href: messageLink(group, it.topic, it.partition, it.failing_offset) }, name(it)), holder(it)), "lead"],
      ["State", state],
      ["Offset", (it) => it.offset ?? "–", "number"],
      ["Lag", (it) => count(it.lag), "number"],
      ["Behind by", (it) => duration(it.lag_seconds ?? (it.lag === 0 ? 0 : null)), "number"],
      ["Busy lanes", (it) => (it.reported ? `${it.busy_lanes} of ${it.lanes}` : "–"), "number"],
      route.parked_in && ["Parked", (it) => (it.parked == null ? "–" : `${count(it.parked)} under ${plural(it.parked_keys, "key")}`), "number"],
      ["Failures", (it) => (it.reported ? count(it.failures) : "–"), "number"],
      ["", buttons, "buttons"],
    ],
    partitions,
  );
}

function errorTable(group, errors) {
  const place = ({ topic, partition, error: { offset } }) =>
    offset == null ? `${topic}/${partition}` : h("a", { href: messageLink(group, topic, partition, offset) }, `${topic}/${partition} at ${offset}`);
  const columns = [
    ["Error", (it) => h("code", it.error.text), "lead"],
    ["Where", place],
    ["In", (it) => it.error.hook],
    ["Attempt", (it) => it.error.attempt, "number"],
    ["When", (it) => when(it.error.at), "number"],
  ];
  return errors.length ? table(columns, errors) : empty("good", "No errors", "No call has failed since the partitions were assigned.");
}

export default function route({ group, topic, page }, signal) {
  const route = findRoute(group, topic);
  if (!route) return { render: () => empty("alert", "This app has no such route", "It may have been renamed. The overview lists all routes.") };
  const details = new Resource("partitions", { group, topic, page }, signal);

  function pager({ page, pages }) {
    const to = (label, page) => page >= 0 && page < pages && h("a.button", { href: link("route", { group, topic, page }) }, label);
    return pages > 1 && [h("span.muted", `Page ${page + 1} of ${pages}`), to("Previous", page - 1), to("Next", page + 1)];
  }

  function partitions({ partitions }) {
    if (partitions.length) return partitionTable(route, partitions);
    if (!groupStatus(group)?.loaded) return loading("Asking the processes…");
    return empty("tables", "No partitions", route.pattern ? "No topic matches the pattern." : "The topic does not exist.");
  }

  function render() {
    const isOwn = (it) => it.topic === topic || details.data?.partitions.some((partition) => partition.topic === it.topic);
    const problems = status.data?.problems.filter((it) => it.group === group && (it.route === topic || isOwn(it))) ?? [];
    const pauses = groupStatus(group)?.pauses.filter(isOwn) ?? [];
    const isPaused = pauses.some((it) => it.partition == null);
    return [
      heading(
        [route.name, badge(...stateOf(route))],
        `${route.handler}, in the group ${group}${route.transactional ? ", with transactions" : ""}`,
        route.deadLetters && h("a.button", { href: link("dead-letters", { group, topic }) }, "Dead letters"),
        !route.scheduler && !route.task && action("Reset offsets", () => reset({ group, topic })),
        !route.scheduler && !route.pattern && !isPaused && action("Pause route", () => pause({ group, topic })),
      ),
      h("div.stack", problems.slice(0, 3).map(problem), pauses.map((it) => paused(group, it))),
      charts(routeStatus(route)?.figures, details.data?.history ?? []),
      card("Partitions", loaded(details, "Asking the processes…", partitions), details.data && pager(details.data)),
      details.data && card("Latest errors", errorTable(group, details.data.errors)),
      card("Options", facts(Object.entries(route.options).map(([name, value]) => [name, h("code", String(value))]))),
    ];
  }
  return { title: route.name, render, poll: () => details.load() };
}
