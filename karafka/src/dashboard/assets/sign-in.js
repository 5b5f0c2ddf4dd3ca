// Trades the token for a session, and loads the page that was asked for.

const form = document.querySelector("form");
const complaint = form.querySelector("[role=alert]");
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";

async function signIn(token) {
  complaint.textContent = "";
  try {
    const headers = { "content-type": "application/json" };
    const answer = await fetch("session", { method: "POST", headers, body: JSON.stringify({ token }) });
    if (answer.ok) return location.reload();
    complaint.textContent = `Not signed in: ${(await answer.json()).error}.`;
  } catch {
    complaint.textContent = "The dashboard does not answer. Is its process running?";
  }
  form.token.select();
}

// The link that a terminal shows has the token, which must not stay in the address bar.
function followLink() {
  if (!location.hash.startsWith("#token=")) return;
  const token = location.hash.slice("#token=".length);
  history.replaceState(null, "", "#/");
  signIn(token);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(form.token.value);
});
// Until now, the browser would have tried to send the form itself.
form.querySelector("button").disabled = false;
addEventListener("hashchange", followLink);
followLink();
