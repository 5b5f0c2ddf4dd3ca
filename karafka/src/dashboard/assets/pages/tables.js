// Lookup tables, with each process's copy.

import { Resource, app } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, link, withoutPaths } from "../format.js";
import { badge, card, empty, facts, heading, loaded, table, twoLines } from "../widgets.js";

const PHASES = new Map([["loading", ["Loading", "warn"]], ["loaded", ["Loaded", "good"]], ["too_large", ["Too large", "bad"]]]);

const COLUMNS = [
  ["Process", (it) => twoLines(it.host, `pid ${it.pid}`), "lead"],
  ["State", ({ table }) => [badge(...(PHASES.get(table.phase) ?? [table.phase, "quiet"])), table.trouble && h("p.cause", table.trouble)]],
  ["Rows", (it) => count(it.table.rows), "number"],
  ["Size", (it) => `${bytes(it.table.bytes)} of ${bytes(it.table.max_bytes)}`, "number"],
  ["Lag", (it) => count(it.table.lag), "number"],
  ["Undecodable", (it) => count(it.table.undecodable), "number"],
];

export default function tables(_, signal) {
  const reports = new Resource("tables", {}, signal);
  const uses = app.routes.flatMap((route) => route.lookups.map((contract) => ({ route, contract })));

  function section([topic, users]) {
    const { contract, route } = users[0];
    const copies = ({ tables }) => {
      const own = tables.filter((it) => it.table.topic === topic);
      return own.length ? table(COLUMNS, own) : empty("tables", "No process reports this table", "Each one that runs its routes holds a copy.");
    };
    const about = [["Key", h("code", withoutPaths(contract.key ?? ""))], ["Row", h("code", withoutPaths(contract.payload))], ["Used by", users.map((it) => it.route.handler).join(", ")]];
    return card(topic, [facts(about), loaded(reports, "Asking the processes…", copies)], h("a.button", { href: link("messages", { group: route.group, topic }) }, "Messages"));
  }

  const render = () => [
    heading("Tables", "Each process holds a copy of a table's whole topic, and follows it."),
    [...Map.groupBy(uses, (it) => it.contract.topic)].map(section),
    !uses.length && empty("tables", "No lookup table", "A consumer's field with #[lookup] is one."),
  ];
  return { render, poll: () => reports.load() };
}
