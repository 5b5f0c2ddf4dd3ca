// Problems and pauses, each with its cause and what mends it.

import { resume, retry, skip } from "./actions.js";
import { findRoute } from "./api.js";
import { h } from "./dom.js";
import { count, duration, messageLink, relative, routeLink } from "./format.js";
import { action, actions, icon } from "./widgets.js";

/** For each kind, its title and what to do. */
const KINDS = new Map([
  ["failing", (place, it) => [`${place} ${it.attempt === 1 ? "has failed" : "keeps failing"}`, "It is retried until it succeeds. Mend the cause, then retry it."]],
  ["stalled", (place) => [`${place} makes no progress`, "Look at what its consumer waits for. A #[timeout] on the route would end such a call."]],
  ["stopped", () => ["No process of this group answers", "Start the app. If it runs, check that it may read and write the group's control topic."]],
  ["silent", () => ["A member does not answer", "It may be frozen, of an older release, or without access to the control topic. Its partitions show only their lag."]],
  ["connection_down", () => ["A connection to Kafka is down", "Check the brokers, the network and the credentials. It reconnects by itself."]],
  ["topic_missing", (place) => [`The topic ${place} does not exist`, "Run the command `topics apply`, or correct the topic's name."]],
  ["topic_denied", (place) => [`The topic ${place} may not be read`, "Give the app's user Read and Describe on it."]],
  ["scheduler_blocked", (place) => [`The scheduler of ${place} is blocked`, "Check the topics that its schedules are sent to."]],
  ["listener_hung", () => ["A connection has hung", "Restart the process."]],
  ["parked", (place) => [`Parked messages of ${place} do not get on`, "Mend the cause. The other keys go on meanwhile."]],
  ["registry_down", () => ["The schema registry is away", "Check the registry and its address. Messages wait, and none is lost."]],
  ["table_loading", (place) => [`The table ${place} is loading`, "Its routes begin once it is loaded."]],
  ["table_stale", (place) => [`The table ${place} is stale`, "Check that its topic is online and may be read."]],
  ["table_too_large", (place) => [`The table ${place} is too large`, "Raise the topic's max_size, and restart the app."]],
  ["task_overdue", () => ["A recurring task is overdue", "Mend the cause, then retry its route."]],
]);

function entry(tone, picture, title, details, body, buttons) {
  const summary = h("p.muted.small", details.filter(Boolean).join(" · "));
  return h("article.card.problem", { class: tone }, icon(picture), h("div", h("h3", title), summary, body), actions(buttons));
}

export function problem(it) {
  const route = findRoute(it.group, it.route);
  const place = route?.task ?? (it.partition == null ? it.topic : `${it.topic}/${it.partition}`);
  const [title, advice] = KINDS.get(it.kind)?.(place, it) ?? [it.kind.replaceAll("_", " "), ""];
  const canSkip = it.can_skip && route && !route.scheduler && !route.task;
  const details = [
    `group ${it.group}`,
    it.offset != null && `offset ${it.offset}`,
    it.attempt && `attempt ${it.attempt}`,
    it.seconds != null && `for ${duration(it.seconds)}`,
    it.lag && `${count(it.lag)} waiting`,
    it.process && `on ${it.process}`,
  ];
  return entry(
    "bad",
    "alert",
    route ? h("a", { href: routeLink(it.group, it.route) }, title) : title,
    details,
    [it.cause && h("p.cause", it.cause), h("p.muted", canSkip ? "If the message is at fault, skip it: a copy is kept. Otherwise mend the cause and retry." : advice)],
    [
      it.offset != null && h("a.button", { href: messageLink(it.group, it.topic, it.partition, it.offset) }, "View message"),
      (it.kind === "failing" || canSkip) && action("Retry now", () => retry(it)),
      canSkip && action("Skip message", () => skip(it), { class: "primary" }),
    ],
  );
}

export function paused(group, it) {
  const title = `${it.topic}${it.partition == null ? "" : `/${it.partition}`} is paused`;
  const details = [`group ${group}`, `by ${it.by}`, it.until == null ? "until it is resumed" : `ends ${relative(it.until)}`];
  return entry("warn", "pause", title, details, null, action("Resume", () => resume({ ...it, group })));
}
