// Talks to the dashboard's server.

import { redraw } from "./dom.js";
import { query, withoutPaths } from "./format.js";

const AWAY = { error: "the dashboard does not answer", help: "check that its process runs, and can be reached from here" };

// JavaScript would round an offset above 2^53, so such a number stays text.
const exact = (_, value, context) => (typeof value === "number" && value > Number.MAX_SAFE_INTEGER && context?.source) || value;

/** Throws `{ error, help }`. */
async function request(url, options) {
  let answer, text;
  try {
    answer = await fetch(url, options);
    text = await answer.text();
  } catch {
    throw AWAY;
  }
  // The same address then gives the sign-in page.
  if (answer.status === 401) location.reload();
  const isJson = answer.headers.get("content-type") === "application/json";
  if (answer.ok && isJson) return JSON.parse(text, exact);
  throw isJson ? JSON.parse(text) : { error: text.slice(0, 300) || `the answer has the status ${answer.status}` };
}

export const get = (path, parameters, signal) => request(`api/${path}${query(parameters)}`, { signal });

export const post = (path, body) =>
  request(`api/${path}`, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });

/** Something that a page reads. It keeps its last `data` through a `failure`. */
export class Resource {
  data = null;
  failure = null;
  isLoading = false;
  #latest = 0;

  constructor(path, parameters, signal) {
    Object.assign(this, { path, parameters, signal });
  }

  async load() {
    const turn = ++this.#latest;
    this.isLoading = true;
    const signal = AbortSignal.any([AbortSignal.timeout(this.path === "status" ? 8000 : 30000), this.signal].filter(Boolean));
    const outcome = await get(this.path, this.parameters, signal).then((data) => ({ data, failure: null }), (failure) => ({ failure }));
    if (turn !== this.#latest) return;
    Object.assign(this, outcome, { isLoading: false });
    redraw();
  }
}

export const status = new Resource("status");

/** What does not change while the app runs: its `name`, `version`, `read_only`, and its `routes` in one list. */
export const app = {};

export async function loadApp() {
  const { app: description, ...rest } = await get("app");
  const routes = description.clusters.flatMap((cluster) =>
    cluster.groups.flatMap((group) =>
      group.subscription_groups.flatMap((it) => it.routes).map((route) => ({
        ...route,
        cluster: cluster.name,
        group: group.id,
        name: route.task ?? route.topic,
        handler: route.scheduler ? "Scheduler" : withoutPaths(route.consumer),
        deadLetters: route.options["dead_letter_queue.topic"],
      })),
    ),
  );
  Object.assign(app, rest, { routes, produces: description.clusters.flatMap((it) => it.produces) });
}

export const findRoute = (group, topic) => app.routes.find((it) => it.group === group && it.topic === topic);
export const groupStatus = (group) => status.data?.groups.find((it) => it.group === group);
export const routeStatus = (route) => groupStatus(route.group)?.routes.find((it) => it.topic === route.topic);
