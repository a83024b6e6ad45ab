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

/** The worst first. */
const TONES = ["failed", "missing", "skipped", "passed"];

/**
 * A test of whether a job fits all that is typed in `input`. A word that is a whole status means that status,
 * so that `pass` finds no `pass_due_to_skip`. Any word may also be a part of the job's name.
 */
function jobFilter(input, statuses) {
  const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
  const whole = new Set(["pass", ...TONES, ...[...new Set(statuses)].map((status) => status.toLowerCase())]);
  return ({ model, status, tone }, remarks) =>
    words.every((word) => {
      if (model.toLowerCase().includes(word)) return true;
      if (whole.has(word)) return word === tone || word === status.toLowerCase();
      return `${status} ${tone} ${remarks}`.toLowerCase().includes(word);
    });
}

function filterGrids() {
  const statuses = all(".grid [data-job]").map((cell) => cell.dataset.status);
  const fits = jobFilter(one("#search"), statuses);
  const onlyTrouble = one("#trouble").checked;
  for (const row of all(".grid tbody tr")) {
    const cellFits = (cell) => fits({ model: row.cells[0].textContent, ...cell.dataset }, cell.textContent);
    row.hidden = !all("[data-job]", row).some(cellFits) || (onlyTrouble && !("trouble" in row.dataset));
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

const actions = {
  ".grid thead th": sortGrid,
  "[data-job]": (element) => showJob(recordOf(element.dataset.job)),
  ".command button": copyCommand,
};
addEventListener("click", ({ target }) => {
  if (target.matches("dialog")) return target.close();
  for (const [selector, action] of Object.entries(actions)) {
    if (target.closest(selector)) return action(target.closest(selector));
  }
});
addEventListener("keydown", (event) => {
  if (!event.target.matches("[data-job]") || !["Enter", " "].includes(event.key)) return;
  // The key would otherwise go on to press the dialog's Close button.
  event.preventDefault();
  actions["[data-job]"](event.target);
});
for (const input of all("#search, #trouble")) input.addEventListener("input", filterGrids);

// After Back, a browser fills the boxes again just after this event, and tells no script.
addEventListener("pageshow", () =>
  setTimeout(() => all(".tools input").forEach((input) => input.dispatchEvent(new Event("input")))),
);
