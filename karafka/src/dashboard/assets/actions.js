// What an operator can do, and how each plan reads.

import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { count, moment, plural, sentence } from "./format.js";
import { value } from "./message.js";
import { facts, field, notice, select, table } from "./widgets.js";

const MOST_ROWS = 50;
const scope = ({ topic, partition }) => (partition == null ? topic : `${topic}/${partition}`);
const sum = (rows, key) => rows.reduce((total, row) => total + Number(row[key]), 0);

const target = (plan, ...more) =>
  facts([["Group", plan.group], ["Topic", plan.topic], ["Partition", plan.partition ?? "All"], ...more]);

function order(path, verb, { group, topic, partition }, text, rest) {
  const body = { group, topic, partition };
  const describe = (plan) => [h("p", text), target(plan)];
  ask({ title: `${verb} ${scope(body)}`, path, body, describe, confirm: verb, ...rest });
}

export function pause(place) {
  const lengths = [["", "Until it is resumed"], ["5m", "5 minutes"], ["1h", "1 hour"], ["8h", "8 hours"], ["1d", "1 day"]];
  const text = "No process hands out further messages. The pause holds through restarts and rebalances, and lag builds up meanwhile.";
  order("pause", "Pause", place, text, { fields: field("For", select({ name: "for" }, lengths)), done: () => `${scope(place)} is paused.` });
}

export function resume(place) {
  order("resume", "Resume", place, "Consuming goes on from where it was paused.", { done: () => `${scope(place)} is resumed.` });
}

export function retry(place) {
  const text = "The backoff ends, as do the waits of parked messages, and what has failed is tried again now.";
  order("retry", "Retry", place, text, { done: () => `${scope(place)} is being retried.` });
}

export function skip({ group, topic, partition, offset }) {
  ask({
    title: `Skip ${topic}/${partition} at ${offset}`,
    path: "skip",
    body: { group, topic, partition, offset: String(offset) },
    describe: (plan) => [
      h("p", "This one message counts as finished without being handled, and the partition moves on. A copy is kept."),
      target(plan, ["Offset", plan.offset], ["Kept in", plan.kept_in], ["Key", value(plan.message.key)]),
      value(plan.message.payload, true),
    ],
    confirm: "Skip message",
    danger: true,
    // The copy goes to the control topic if the dead-letter topic refuses it.
    done: () => "The message is skipped. The record of orders links to its copy.",
  });
}

export function reset({ group, topic, partition }) {
  const columns = [["Partition", scope], ["From", (it) => it.from ?? "none", "number"], ["To", (it) => it.to, "number"]];
  ask({
    title: `Reset the offsets of ${scope({ topic, partition })}`,
    path: "reset",
    body: { group, topic, partition },
    fields: field("To: earliest, latest, an offset, or a time with its zone", h("input", { name: "to", required: true, placeholder: "2031-05-09T09:00:00Z", autocomplete: "off" })),
    describe: ({ group, partitions, left_out }) => [
      facts([["Group", group], ["Will run again", plural(sum(partitions, "repeats"), "message")], ["Will be skipped", plural(sum(partitions, "skipped"), "message")]]),
      partitions.some((it) => it.clears_checkpoint) && notice("warn", "Checkpoints in the commits are lost."),
      left_out.map((it) => notice("warn", `${it.topic} is left out.`, sentence(it.reason))),
      table(columns, partitions.slice(0, MOST_ROWS)),
      partitions.length > MOST_ROWS && h("p.muted", `And ${count(partitions.length - MOST_ROWS)} more.`),
    ],
    isEmpty: (plan) => !plan.partitions.length,
    confirm: "Reset offsets",
    danger: true,
    done: (plan) => `The offsets of ${plural(plan.partitions.length, "partition")} are reset.`,
  });
}

/** Without `letters`, it replays all that wait. */
export function replay({ group, topic }, letters) {
  const describeRoute = (it) => [
    facts([["From", it.dead_letter_topic], ...Object.entries(it.targets).map(([name, n]) => [`To ${name}`, plural(n, "letter")])]),
    it.duplicates > 0 && h("p.muted", `Left out, since another letter has the same message: ${count(it.duplicates)}.`),
    it.repeats > 0 && notice("warn", `Replayed before: ${count(it.repeats)}.`),
    it.stray_count > 0 && notice("warn", `${plural(it.stray_count, "letter")} cannot be sent back.`, sentence(it.strays[0].problem)),
    it.open_transaction && notice("warn", "An open transaction may hide further letters."),
  ];
  ask({
    title: letters ? `Replay ${plural(letters.length, "dead letter")}` : `Replay all dead letters of ${topic}`,
    path: "replay",
    body: { group, topic, only: letters?.map((it) => `${it.partition}@${it.offset}`) },
    describe: (plan) => [h("p", "Each goes back to the end of the partition that it came from. Every group that reads the topic gets it again."), plan.routes.map(describeRoute)],
    isEmpty: (plan) => !plan.letters && !plan.routes.some((it) => it.stray_count || it.duplicates),
    confirm: "Replay",
    done: (plan) => `${plural(plan.letters, "letter")} sent back.`,
  });
}

export function cancelSchedule({ group, topic }, { id, id_hex }) {
  const hex = () => Array.from(new TextEncoder().encode(id), (byte) => byte.toString(16).padStart(2, "0")).join("");
  const describeOne = (it) => [
    facts([["Due", moment(it.due)], ["Target", it.target ?? "Unknown"], ["Partition", it.partition]]),
    it.overdue && notice("warn", "It is due already.", "The scheduler may send it first."),
  ];
  ask({
    title: "Cancel a schedule",
    path: "cancel-schedule",
    body: { group, topic, id_hex: id_hex ?? hex() },
    describe: (plan) => [h("p", "The message of the schedule ", h("code", plan.id), " will not be sent."), plan.schedules.map(describeOne)],
    confirm: "Cancel schedule",
    danger: true,
    done: () => "The schedule is cancelled.",
  });
}

export function runTask({ group, topic, task }) {
  ask({
    title: `Run ${task} now`,
    path: "run-task",
    body: { group, topic },
    describe: (plan) => [h("p", "One process runs it once, after any run that is under way. Its regular times stay as they are."), facts([["Group", plan.group], ["Task", plan.task]])],
    confirm: "Run now",
    done: () => `${task} is asked to run.`,
  });
}
