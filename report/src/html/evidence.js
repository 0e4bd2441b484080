
// "#node=NAME" opens all that the page has on that node, so a link can lead straight to it.

const evidence = document.getElementById("evidence");

// `names` are the node's, and those of its switches that are culprits.
function rowsOf(names) {
  return [...document.querySelectorAll("main div.table[data-of-nodes]")].flatMap((box) => {
    const { columns, rows } = model(box);
    const own = rows.filter(([first]) => names.includes(first.split(/[/ ]/)[0]));
    if (!own.length) return [];
    const plain = columns.map((column) => ({ ...column, link: undefined }));
    const headings = plain.map(({ name, isFigure }) => element("th", { className: isFigure ? "figure" : "" }, name));
    const body = element("tbody", {}, ...own.map((row) => tableRow(plain, row)));
    return [
      element("h3", {}, box.closest("[id]").querySelector("h2, summary").textContent),
      element("div", { className: "scroll" }, element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body)),
    ];
  });
}

function showEvidence() {
  const [, node] = /^#node=(.+)$/.exec(location.hash) ?? [];
  if (!node || !NAME.test(node)) return evidence.close();
  const about = (kind) => [...document.querySelectorAll(`main ${kind}[data-nodes~="${node}"]`)].map((part) => part.cloneNode(true));
  const cards = about(".card");
  cards.forEach((card) => card.querySelectorAll("th button").forEach((button) => button.replaceWith(button.textContent)));
  cards.forEach((card) => card.querySelectorAll("input, .more").forEach((control) => control.remove()));
  // A culprit's card has its finding's words already.
  const said = cards.map((card) => card.querySelector("p").textContent);
  const findings = about(".finding").filter((finding) => !said.some((words) => finding.textContent.endsWith(words)));
  const rows = rowsOf([node, ...cards.map((card) => card.dataset.name)]);
  const nothing = rows.length ? "No finding names this node." : "This run has no such node.";
  const { history } = document.querySelector("main").dataset;
  evidence.replaceChildren(
    element("button", { className: "close", onclick: () => evidence.close() }, "Close"),
    element("h2", { id: "evidence-title" }, node, ...[...document.querySelectorAll("h1 .simulated")].flatMap((mark) => [" ", mark.cloneNode(true)])),
    ...(history ? [element("p", {}, element("a", { href: history + node }, "Its history"))] : []),
    ...(cards.length + findings.length ? [...cards, ...findings] : [element("p", { className: "note" }, nothing)]),
    ...rows,
  );
  if (!evidence.open) evidence.showModal();
}

addEventListener("hashchange", showEvidence);
evidence.addEventListener("click", (event) => {
  const box = evidence.getBoundingClientRect();
  const isOutside = event.clientX < box.left || event.clientX > box.right || event.clientY < box.top || event.clientY > box.bottom;
  if (event.target === evidence && isOutside) evidence.close();
});
// Otherwise a second click on the same node would change nothing.
evidence.addEventListener("close", () => !evidence.open && location.hash.startsWith("#node=") && location.replace("#-"));
showEvidence();
