// Shows an action's plan, and carries it out only when that is confirmed.

import { post } from "./api.js";
import { h, patch } from "./dom.js";
import { button, failure, loading } from "./widgets.js";

let toastTimer;

export function toast(text) {
  const element = document.getElementById("toast");
  patch(element, h("div", text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => patch(element, []), 6000);
}

/**
 * `path` and `body` are the request. `fields` are inputs, whose values join the body by their names.
 * `describe` shows a plan, `isEmpty` tells one with nothing to do, and `done` is the text for success.
 */
export function ask({ title, path, body, fields, describe, isEmpty, confirm, danger, done }) {
  const [content, footer] = [h("div.plan", { "aria-live": "polite" }), h("footer.actions")];
  const form = h("form", { oninput: replan, onsubmit: (event) => event.preventDefault() }, fields);
  const dialog = h("dialog", { "aria-labelledby": "dialog-title", onclose: () => dialog.remove() }, h("h2", { id: "dialog-title" }, title), form, content, footer);
  // `planned` is the request whose plan is shown, and so the only one that can be confirmed.
  let planned, plan, problem, isApplying, timer, latest;

  function draw() {
    const waiting = isApplying ? "Waiting for it to be carried out…" : "Making the plan…";
    patch(content, [problem && failure(problem), plan && describe(plan), (isApplying || (!plan && !problem && form.checkValidity())) && loading(waiting)]);
    const isReady = plan && !problem && !isApplying && !isEmpty?.(plan);
    patch(footer, [
      button(isApplying || problem ? "Close" : "Cancel", () => dialog.close(), { autofocus: !fields }),
      button(confirm, apply, { class: danger ? "danger" : "primary", disabled: !isReady }),
    ]);
    form.inert = Boolean(isApplying);
  }

  function replan(event) {
    const request = (latest = { ...body, ...Object.fromEntries(new FormData(form)) });
    planned = plan = problem = null;
    draw();
    clearTimeout(timer);
    if (!form.checkValidity()) return;
    timer = setTimeout(async () => {
      const outcome = await post(path, request).catch((failure) => ({ failure }));
      if (request !== latest) return;
      [planned, plan, problem] = [request, outcome.plan, outcome.failure];
      draw();
    }, event ? 300 : 0);
  }

  async function apply() {
    isApplying = true;
    draw();
    try {
      toast(done((await post(path, { ...planned, yes: true })).plan));
      dialog.close();
    } catch (failure) {
      [isApplying, problem] = [false, failure];
      draw();
      // The failure must not go unseen because the dialog was closed meanwhile.
      if (!dialog.open) document.body.appendChild(dialog).showModal();
    }
    dispatchEvent(new Event("acted"));
  }

  replan();
  document.body.appendChild(dialog).showModal();
}
