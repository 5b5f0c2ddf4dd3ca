// Shows keys and payloads. JSON is laid out as text and never parsed, so that its numbers stay exact.

import { h } from "./dom.js";

const JSON_FORMATS = ["json", "avro", "protobuf", "json_schema"];
const TOKEN = /"(?:[^"\\]|\\.)*"?|[{[]\s*[}\]]|[{}[\],:]|[^\s"{}[\],:]+/g;
const DEEPEST = 20;

function highlighted(text) {
  const tokens = text.match(TOKEN) ?? [];
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.max(0, Math.min(depth, DEEPEST)))}`;
  return tokens.map((token, index) => {
    if (token === "{" || token === "[") return depth++, token + newLine();
    if (token === "}" || token === "]") return depth--, newLine() + token;
    if (token === ",") return token + newLine();
    if (token === ":") return ": ";
    return h("span", { class: tokens[index + 1] === ":" ? "name" : token[0] === '"' ? "string" : "literal" }, token);
  });
}

/** `shown` is a key, a payload or a header's value, as the server decoded it. */
export function value(shown, isBlock) {
  if (!shown) return h("span.muted", isBlock ? "No payload: this is a tombstone." : "none");
  const text = shown.format === "hex" ? shown.text.replace(/../g, "$& ").trimEnd() : shown.text;
  const ending = shown.cut && "…";
  if (!isBlock) return text ? h("code", text.slice(0, 400), text.length > 400 ? "…" : ending) : h("span.muted", "empty");
  return h("pre", { tabindex: 0 }, JSON_FORMATS.includes(shown.format) ? highlighted(text) : text, ending);
}
