// A topic's messages, by offset or time, with a bounded search.

import { Resource, app } from "../api.js";
import { h } from "../dom.js";
import { bytes, link, messageLink, moment, plural, query } from "../format.js";
import { value } from "../message.js";
import { actions, badge, empty, facts, field, heading, loaded, notice, select } from "../widgets.js";

const BOUNDS = { records: "100,000 messages", bytes: "64 MiB", time: "10 seconds" };

function knownTopics() {
  const own = app.routes.filter((it) => !it.pattern && !it.task).map((it) => it.topic);
  const others = app.routes.flatMap((it) => [it.deadLetters, ...[...it.produces, ...it.lookups].map(({ topic }) => topic)]);
  return [...new Set([...own, ...others].filter(Boolean))];
}

function message({ group, topic }, { partition, offset, time, key, payload, headers }, index) {
  const download = `api/payload${query({ group, topic, partition, from: offset })}`;
  const about = payload && [badge(payload.format.replace("_", " "), "quiet"), payload.schema_id && badge(`schema ${payload.schema_id}`, "quiet"), h("span.muted.small", bytes(payload.bytes))];
  return h(
    "details.message",
    { open: index === 0 },
    h("summary", h("strong", `${partition} @ ${offset}`), h("span.muted.small", moment(time)), value(key), h("span.muted", value(payload))),
    h(
      "div.body",
      facts([["Key", value(key)], ...headers.map((it) => [`Header ${it.name}`, value(it.value)])]),
      [key, payload].map((it) => it?.problem && notice("warn", "The route's format cannot decode this.", it.problem)),
      value(payload, true),
      payload?.cut && h("p.muted.small", "Only the start is shown. The download has all of it."),
      actions(about, h("a.button", { href: messageLink(group, topic, partition, offset) }, "Link"), payload && h("a.button", { href: download, download: true }, "Download")),
    ),
  );
}

export default function messages(parameters, signal) {
  const topics = knownTopics();
  const { group, topic = topics[0], key, text } = parameters;
  const isSearch = Boolean(key || text);
  const { partition = isSearch ? "" : "0", from = isSearch ? "earliest" : "latest" } = parameters;
  const search = { group, topic, partition: partition === "all" ? "" : partition, from, key, text };
  const found = new Resource("messages", search, signal);

  function submit(event) {
    event.preventDefault();
    const wanted = Object.fromEntries(new FormData(event.target));
    const target = link("messages", { group: wanted.topic === topic ? group : null, ...wanted });
    if (target === location.hash) found.load();
    else location.hash = target;
  }

  // The inputs show only what was asked for, so that a search begins at the start of all partitions.
  const input = (name, placeholder) => h("input", { name, value: parameters[name], placeholder, autocomplete: "off", spellcheck: "false" });
  const form = () =>
    h(
      "form.card.search",
      { onsubmit: submit },
      field("Topic", select({ name: "topic" }, [...new Set([...topics, topic])].map((it) => [it, it]), topic)),
      field("Partition", input("partition", isSearch ? "all" : "0, or all")),
      field("From an offset or a time", input("from", isSearch ? "earliest" : "latest, 120, 2031-05-09T09:00Z")),
      field("Key is", input("key", "any")),
      field("Contains", input("text", "any text")),
      h("button.primary", { type: "submit" }, "Show"),
    );

  function results({ messages, read_records, read_bytes, stopped_by, unread }) {
    const onward = (it) => h("a.button", { href: link("messages", { ...search, partition: it.partition, from: it.from }) }, search.partition ? "Next" : `Go on in partition ${it.partition}`);
    const first = !isSearch && search.partition && messages[0];
    const earlier = first && first.offset > 0 && h("a.button", { href: messageLink(group, topic, partition, Math.max(0, first.offset - 25)) }, "Earlier");
    return h(
      "section.card",
      h("header", h("h2", plural(messages.length, "message"), h("span.muted.small", `Read ${plural(read_records, "message")}, ${bytes(read_bytes)}`)), actions(earlier, unread.slice(0, 3).map(onward))),
      BOUNDS[stopped_by] && notice("warn", `The search stopped at its bound of ${BOUNDS[stopped_by]}.`, "There may be more further on."),
      messages.length ? messages.map((it, index) => message(search, it, index)) : empty("messages", "No messages", isSearch ? "None of those that were read matches." : "Nothing is committed from this position on."),
    );
  }

  // Payloads are costly to lay out, so they are drawn once for each answer.
  let drawn;
  const render = () => {
    const state = found.failure ?? found.data;
    if (state && state === drawn) return null;
    drawn = state;
    const title = heading("Messages", "Decoded by the route's formats. Reading them changes no offset.");
    if (!topic) return [title, empty("messages", "Choose a topic on a route's page", "This app's routes all have patterns.")];
    return [title, form(), loaded(found, isSearch ? "Searching…" : "Reading…", results)];
  };
  return { render, reload: () => topic && found.load() };
}
