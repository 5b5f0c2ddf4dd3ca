// Who ordered what and when, from here or from the command line.

import { Resource, status } from "../api.js";
import { h } from "../dom.js";
import { messageLink, moment, sentence } from "../format.js";
import { badge, card, empty, heading, loaded, loading, table, twoLines, when } from "../widgets.js";

const OUTCOMES = { done: ["Done", "good"], pending: ["Pending", "warn"], refused: ["Refused", "bad"], unanswered: ["Unanswered", "warn"] };

const copy = ({ group, kept }) => kept && h("a", { href: messageLink(group, kept.topic, kept.partition, kept.offset) }, `The copy is in ${kept.topic}`);

const COLUMNS = [
  ["Order", (it) => twoLines(h("span.strong", it.order), [sentence(it.note), copy(it)]), "lead"],
  ["Outcome", (it) => badge(...OUTCOMES[it.outcome])],
  ["Group", (it) => it.group],
  ["By", (it) => it.by],
  ["When", (it) => twoLines(when(it.at), moment(it.at)), "number"],
];

function body({ orders }) {
  if (orders.length) return table(COLUMNS, orders);
  if (!status.data?.groups.every((it) => it.loaded)) return loading("Reading the control topics…");
  return empty("orders", "No order has been given", "Each pause, resume, retry, skip and reset of a running group is recorded here.");
}

export default function orders(_, signal) {
  const record = new Resource("orders", {}, signal);
  const render = () => [
    heading("Record of orders", "What was ordered from here, from the command line or from code."),
    card("Latest orders", loaded(record, "Reading the control topics…", body)),
  ];
  return { render, poll: () => record.load() };
}
