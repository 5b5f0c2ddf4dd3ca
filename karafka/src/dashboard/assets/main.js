// The frame around the pages: navigation, polling, and what to say when something is away.
//
// A page is a function of its link's parameters. It returns `render`, which gives its content, or null if that is as
// before. It may also return `poll`, which reads its live data, or `reload`, which runs at the start and after each action.

import { app, loadApp, status } from "./api.js";
import { h, patch, visible } from "./dom.js";
import { link, sentence } from "./format.js";
import deadLetters from "./pages/dead-letters.js";
import graph from "./pages/graph.js";
import messages from "./pages/messages.js";
import orders from "./pages/orders.js";
import overview from "./pages/overview.js";
import route from "./pages/route.js";
import schedules from "./pages/schedules.js";
import tables from "./pages/tables.js";
import tasks from "./pages/tasks.js";
import { badge, button, empty, failure, icon, notice } from "./widgets.js";

const MENU = [
  ["overview", "Overview", overview],
  ["graph", "Graph", graph],
  ["messages", "Messages", messages],
  ["dead-letters", "Dead letters", deadLetters],
  ["schedules", "Schedules", schedules],
  ["tasks", "Recurring tasks", tasks],
  ["tables", "Tables", tables],
  ["orders", "Record of orders", orders],
];
const missing = () => ({ render: () => empty("alert", "There is no such page", "Choose one from the menu.") });

const [sidebar, banners, main] = ["sidebar", "banners", "page"].map((id) => document.getElementById(id));
const root = document.documentElement;
let current, page, leaving, timer;

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = isDark ? "light" : "dark"));
}

async function signOut() {
  await fetch("session", { method: "DELETE" });
  location.reload();
}

function drawFrame() {
  const problems = status.data?.problem_count;
  const item = ([name, title]) =>
    h("a", { href: link(name), "aria-current": name === current[0] && "page" }, icon(name), title, name === "overview" && problems > 0 && badge(problems, "count"));
  patch(sidebar, [
    button("Skip to the page", () => main.focus(), { class: "skip" }),
    h("a.brand", { href: link("") }, h("img", { src: "icon.svg", alt: "" }), h("div", h("strong", app.name), h("span.muted.small", `karafka ${app.version}`))),
    h("nav", { "aria-label": "Pages" }, MENU.map(item)),
    h("footer", app.read_only && badge("Read-only", "quiet"), button([icon("theme"), h("span", "Light or dark")], switchTheme), button([icon("leave"), h("span", "Sign out")], signOut)),
  ]);

  const away = (status.data?.groups ?? []).filter((it) => it.failure || it.late);
  const cause = away.find((it) => it.failure)?.failure;
  const title = `${cause ? "Cannot read" : "Waiting for the brokers to give"} the status of ${away.map((it) => it.group).join(", ")}`;
  const text = [sentence(cause?.error), sentence(cause?.help), "Any figures below are the last that were read."].filter(Boolean).join(" ");
  patch(banners, status.failure ? failure(status.failure) : away.length > 0 && notice(cause ? "bad" : "warn", title, text));
  document.title = visible(`${problems ? `(${problems}) ` : ""}${page.title ?? current[1]} · ${app.name}`);
}

function draw() {
  drawFrame();
  const content = page.render();
  if (content) patch(main, content);
}

function navigate() {
  if (location.hash.startsWith("#token=")) history.replaceState(null, "", link(""));
  const { 1: name, 2: parameters } = location.hash.match(/^#?\/?([^?]*)\??(.*)/s);
  const entry = name === "route" ? ["overview", "Route", route] : MENU.find((it) => it[0] === (name || "overview"));
  leaving?.abort();
  leaving = new AbortController();
  const isFirst = !current;
  current = entry ?? ["", "Not found", missing];
  page = current[2](Object.fromEntries(new URLSearchParams(parameters)), leaving.signal);
  document.querySelector("dialog")?.close();
  main.replaceChildren();
  draw();
  if (!isFirst) main.focus({ preventScroll: true });
  scrollTo(0, 0);
  sidebar.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
  page.reload?.();
  poll();
}

/** It rests while the tab is hidden, and then the server stops asking the processes. */
async function poll() {
  clearTimeout(timer);
  if (document.hidden) return;
  await Promise.all([status.load(), page.poll?.()]);
  const isStarting = status.data?.groups.some((it) => !it.loaded && !it.failure && !it.late);
  clearTimeout(timer);
  timer = setTimeout(poll, isStarting ? 250 : 1000);
}

async function start() {
  try {
    await loadApp();
  } catch (problem) {
    patch(banners, failure(problem));
    return setTimeout(start, 2000);
  }
  addEventListener("redraw", draw);
  addEventListener("hashchange", navigate);
  addEventListener("acted", () => (page.reload?.(), poll()));
  document.addEventListener("visibilitychange", poll);
  navigate();
}

root.dataset.theme = localStorage.getItem("theme") ?? "";
start();
