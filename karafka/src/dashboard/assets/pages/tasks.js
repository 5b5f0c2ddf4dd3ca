// Recurring tasks, with their last and next runs.

import { runTask } from "../actions.js";
import { Resource, app } from "../api.js";
import { h } from "../dom.js";
import { count, moment, routeLink } from "../format.js";
import { action, actions, badge, card, empty, heading, loaded, stateOf, table, twoLines, when } from "../widgets.js";

const time = (millis, none) => (millis == null ? none : twoLines(when(millis), moment(millis)));

const COLUMNS = [
  ["Task", (it) => twoLines(h("a.strong", { href: routeLink(it.group, it.topic) }, it.task), `${it.group} · ${it.handler}`), "lead"],
  ["When", (it) => twoLines(h("code", it.options["recurring.cron"]), it.options["recurring.zone"])],
  ["State", (it) => (it.report?.failure ? [badge("Failing", "bad"), h("p.cause", it.report.failure)] : stateOf(it)[1] === "good" ? badge("On time", "good") : badge(...stateOf(it)))],
  ["Last run", (it) => time(it.report?.finished_at, it.report ? "Never" : "–")],
  ["Next run", (it) => time(it.report?.next_due, "–")],
  ["Runs", (it) => count(it.report?.runs), "number"],
  ["", (it) => actions(action("Run now", () => runTask(it))), "buttons"],
];

export default function tasks(_, signal) {
  const [routes, reports] = [app.routes.filter((it) => it.task), new Resource("tasks", {}, signal)];
  const rows = ({ tasks }) => routes.map((route) => ({ ...route, report: tasks.find((it) => it.group === route.group && it.topic === route.topic)?.task }));
  const render = () => [
    heading("Recurring tasks", "One process of its group runs each task at its times."),
    routes.length
      ? card("Tasks", loaded(reports, "Asking the processes…", (data) => table(COLUMNS, rows(data))))
      : empty("tasks", "No recurring task", 'A struct with #[recurring("report", cron = "0 3 * * *")] in a consumer group is one.'),
  ];
  return { render, poll: () => reports.load() };
}
