// The page reads well without this script, which adds sorting, filtering, copying and the job dialog.
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function sortGrid(heading) {
  const table = heading.closest("table");
  const ascending = heading.ariaSort !== "ascending";
  for (const other of all("thead th", table)) other.ariaSort = null;
  heading.ariaSort = ascending ? "ascending" : "descending";
  const keyed = all("tbody tr", table).map((row) => [Number(row.cells[heading.cellIndex].dataset.rank ?? NaN), row]);
  // A model without a job in this column goes last in either direction.
  keyed.sort(([a], [b]) => isNaN(a) - isNaN(b) || (ascending ? a - b : b - a));
  const body = one("tbody", table);
  body.replaceChildren();
  for (const [, row] of keyed) body.append(row);
}

function filterGrids() {
  const words = one("#search").value.toLowerCase().split(/\s+/);
  const onlyTrouble = one("#trouble").checked;
  for (const row of all(".grid tbody tr")) {
    const text = [...row.cells].map((cell) => cell.textContent.toLowerCase()).join(" ");
    row.hidden = !words.every((word) => text.includes(word)) || (onlyTrouble && !("trouble" in row.dataset));
  }
  for (const grid of all(".grid")) grid.hidden = !one("tbody tr:not([hidden])", grid);
  one("#no-match").hidden = Boolean(one(".grid:not([hidden])"));
}

let records;
const recordOf = (number) => (records ??= JSON.parse(one("#jobs").textContent))[number];

function showJob(job) {
  const dialog = one("dialog");
  one("h2", dialog).textContent = job.model;
  one(".config", dialog).textContent = job.config;
  one("code", dialog).textContent = job.command;
  one(".command", dialog).hidden = !job.command;
  Object.assign(one("a", dialog), { href: job.log, hidden: !job.log });
  const table = one("table", dialog);
  table.replaceChildren();
  for (const [name, value] of job.facts) {
    const row = table.insertRow();
    row.appendChild(document.createElement("th")).textContent = name;
    row.insertCell().textContent = value;
  }
  dialog.showModal();
}

async function copyCommand(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  // Browsers offer no clipboard to a page served over plain HTTP, and the selection is then the fallback.
  await navigator.clipboard?.writeText(code.textContent);
  button.textContent = navigator.clipboard ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function switchTheme() {
  const page = document.documentElement.dataset;
  const dark = page.theme ? page.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  page.theme = dark ? "light" : "dark";
}

const actions = {
  ".grid thead th": sortGrid,
  "[data-job]": (element) => showJob(recordOf(element.dataset.job)),
  ".command button": copyCommand,
  "#theme": switchTheme,
};
addEventListener("click", ({ target }) => {
  if (target.matches("dialog")) return target.close();
  for (const [selector, action] of Object.entries(actions)) {
    if (target.closest(selector)) return action(target.closest(selector));
  }
});
for (const input of all("#search, #trouble")) input.addEventListener("input", filterGrids);
