// Each scheduler's pending schedules.

import { cancelSchedule } from "../actions.js";
import { Resource, app } from "../api.js";
import { h } from "../dom.js";
import { count, moment, plural } from "../format.js";
import { action, actions, button, card, empty, facts, heading, loaded, notice, table, twoLines, when } from "../widgets.js";

/** Each reads the whole store, and a busy scheduler is always a little behind. */
const MOST_REREADS = 10;

function body({ schedulers: [{ group, topic, partitions, per_day, next, store_partitions }] }) {
  const sum = (key) => partitions.reduce((total, it) => total + it[key], 0);
  const columns = [
    ["Id", (it) => h("code", it.id), "lead"],
    ["Due", (it) => twoLines(when(it.due), moment(it.due))],
    ["Target", (it) => it.target],
    ["Partition", (it) => it.partition, "number"],
    ["Refusals", (it) => count(it.refusals), "number"],
    ["", (it) => actions(action("Cancel", () => cancelSchedule({ group, topic }, it))), "buttons"],
  ];
  const days = Object.entries(per_day).slice(0, 5).map(([day, n]) => [`Due on ${day}`, count(n)]);
  return [
    store_partitions == null && notice("warn", "This scheduler has never run."),
    sum("uncopied") > 0 && notice("warn", `Not listed yet: ${plural(sum("uncopied"), "record")} that the scheduler has still to read.`),
    sum("held") > 0 && notice("warn", `Held for a release that knows their format: ${count(sum("held"))}.`),
    next.length
      ? [facts([["Pending", `${partitions.every((it) => it.exact) ? "" : "about "}${count(sum("pending"))}`], ...days]), table(columns, next)]
      : empty("schedules", "No schedule is pending", "All have been sent or cancelled."),
    sum("pending") > next.length && h("footer.muted.small", `These are the next ${count(next.length)}. The command \`schedules cancel ID\` reaches any other.`),
  ];
}

export default function schedules(_, signal) {
  const all = app.routes.filter((it) => it.scheduler).map(({ group, topic }) => new Resource("schedules", { group, topic }, signal));
  let rereads;
  const reload = () => {
    rereads = MOST_REREADS;
    all.forEach((it) => it.load());
  };
  // A cancellation shows only once the scheduler has read it.
  const isBehind = (it) => !it.isLoading && it.data?.schedulers[0].partitions.some((partition) => partition.uncopied > 0);
  const poll = () => all.filter(isBehind).forEach((it) => rereads-- > 0 && it.load());
  const render = () => [
    heading("Schedules", "Messages that will be sent later, unless they are cancelled.", all.length > 0 && button("Refresh", reload)),
    all.map((it) => card([it.parameters.topic, h("span.muted.small", it.parameters.group)], loaded(it, "Reading the schedules…", body))),
    !all.length && empty("schedules", "No scheduler", 'A route with #[scheduled_messages("schedules")] lets the app send messages later.'),
  ];
  return { render, reload, poll };
}
