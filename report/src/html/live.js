
// Keeps the dashboard's parts fresh, and says so when it cannot: an old "pass" must not look current.

const PATIENCE_MS = 5000;
const freshAt = new Map();

function tellOfStaleParts() {
  const late = [...freshAt].filter(([part, at]) => Date.now() - at > part.dataset.every * 1000 + PATIENCE_MS);
  const banner = document.getElementById("stale");
  banner.hidden = late.length === 0;
  const since = new Date(Math.min(...late.map(([, at]) => at))).toLocaleString();
  banner.textContent = banner.hidden ? "" : `The coordinator has not answered. This page is as of ${since}.`;
}

async function refresh(part) {
  // A browser refuses to fetch from an address with a password in it.
  const address = new URL(part.dataset.live, location.origin + location.pathname);
  const options = { cache: "no-store", headers: { "If-None-Match": part.dataset.version }, signal: AbortSignal.timeout(30000) };
  const answer = await fetch(address, options);
  if (answer.status === 304) return;
  if (!answer.ok) throw new Error(answer.statusText);
  const html = await answer.text();
  const open = [...part.querySelectorAll("details[open]")].map((details) => details.id);
  const typedAt = [...part.querySelectorAll("input")].indexOf(document.activeElement);
  part.innerHTML = html;
  part.dataset.version = answer.headers.get("ETag");
  part.querySelectorAll("details[id]").forEach((details) => (details.open = open.includes(details.id)));
  makeTablesSortable(part);
  const input = part.querySelectorAll("input")[typedAt];
  input?.focus({ preventScroll: true });
  input?.setSelectionRange(input.value.length, input.value.length);
  if (evidence.open && part.querySelector("h1")) showEvidence();
}

async function keepFresh(part) {
  for (freshAt.set(part, Date.now()); ; ) {
    await new Promise((wake) => setTimeout(wake, part.dataset.every * 1000));
    if (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    await refresh(part).then(() => freshAt.set(part, Date.now()), () => {});
    tellOfStaleParts();
  }
}

document.querySelectorAll("[data-live]").forEach(keepFresh);
if (freshAt.size) setInterval(tellOfStaleParts, 1000);
