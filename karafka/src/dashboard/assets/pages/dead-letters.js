// The letters that wait for a replay, grouped by their error.

import { replay } from "../actions.js";
import { Resource, app } from "../api.js";
import { h, redraw } from "../dom.js";
import { count, link, messageLink, plural, sentence } from "../format.js";
import { action, actions, badge, button, card, empty, heading, loaded, notice, table, twoLines, when } from "../widgets.js";

const MOST_ROWS = 50;
const idOf = (letter) => `${letter.partition}@${letter.offset}`;
/** Errors that differ only in their numbers, such as offsets and ids, are of one kind. */
const kindOf = (letter) => (letter.error ?? "No error is recorded").replace(/\d+/g, "#");

function section(route, signal) {
  const { group, topic } = route;
  const listing = new Resource("dead-letters", { group, topic }, signal);
  const [chosen, expanded] = [new Set(), new Set()];

  function checkbox(letter) {
    const onchange = () => (chosen.delete(idOf(letter)) || chosen.add(idOf(letter)), redraw());
    return h("input", { type: "checkbox", checked: chosen.has(idOf(letter)), disabled: Boolean(letter.problem), "aria-label": `Select ${idOf(letter)}`, onchange });
  }

  const source = (it) => `from ${it.source_topic ?? "?"}/${it.source_partition ?? "?"} at ${it.source_offset ?? "?"}`;
  const columns = [
    !app.read_only && ["", checkbox, "check"],
    ["Letter", (it) => twoLines(h("a.strong", { href: messageLink(group, it.topic, it.partition, it.offset) }, `${it.partition} @ ${it.offset}`), source(it)), "lead"],
    ["Key", (it) => h("code", it.key ?? "")],
    ["Payload", (it) => [h("code", it.payload ?? ""), it.problem && h("p.bad.small", sentence(it.problem))], "wide"],
    ["Attempts", (it) => count(it.attempts), "number"],
    ["Set aside", (it) => when(it.time), "number"],
    ["", (it) => actions(!it.problem && action("Replay", () => replay(route, [it]), { "aria-label": `Replay ${idOf(it)}` })), "buttons"],
  ];

  function errorGroup([kind, letters], index) {
    const [own, shown] = [letters.filter((it) => !it.problem), expanded.has(kind) ? letters : letters.slice(0, MOST_ROWS)];
    return h(
      "details.group",
      { open: index === 0 },
      h("summary", badge(count(letters.length), "bad"), h("code", letters[0].error ?? kind)),
      table(columns, shown),
      actions(
        shown.length < letters.length && button(`Show all ${count(letters.length)}`, () => (expanded.add(kind), redraw())),
        own.length > 1 && action(`Replay these ${count(own.length)}`, () => replay(route, own)),
      ),
    );
  }

  function body({ letters, more, missing_topics, open_transaction }) {
    const groups = [...Map.groupBy(letters, kindOf)].sort((a, b) => b[1].length - a[1].length);
    return [
      more && notice("warn", `These are the oldest ${count(letters.length)}.`, "More are waiting, and Replay all sends them too."),
      open_transaction && notice("warn", "An open transaction may hide further letters."),
      groups.map(errorGroup),
      !letters.length && empty("good", "No letter is waiting", missing_topics.length ? `The topic ${route.deadLetters} does not exist yet.` : "None has been set aside since the last replay."),
    ];
  }

  function render() {
    const letters = listing.data?.letters ?? [];
    const selection = letters.filter((it) => chosen.has(idOf(it)));
    return card(
      [topic, h("span.muted.small", `${group} · ${route.deadLetters}${listing.data ? ` · ${plural(letters.length, "letter")}` : ""}`)],
      loaded(listing, "Reading the letters…", body),
      selection.length > 0 && action(`Replay ${count(selection.length)} selected`, () => replay(route, selection)),
      letters.length > 0 && action("Replay all", () => replay(route), { class: "primary" }),
    );
  }
  return { render, listing };
}

export default function deadLetters({ group, topic }, signal) {
  const routes = app.routes.filter((it) => it.deadLetters && (!topic || (it.group === group && it.topic === topic)));
  const sections = routes.map((route) => section(route, signal));
  const reload = () => sections.forEach((it) => it.listing.load());
  const render = () => [
    heading("Dead letters", "Messages that were set aside, and wait for a replay.", topic && h("a.button", { href: link("dead-letters") }, "All routes"), routes.length > 0 && button("Refresh", reload)),
    sections.map((it) => it.render()),
    !routes.length && empty("dead-letters", "No dead-letter topic", 'Give a route #[dead_letter_queue("orders.dlq")], and a message that keeps failing is set aside there.'),
  ];
  return { render, reload };
}
