// The jobs of a large run, which are loaded when a group is first opened or a search is typed.
const PAGE_OF_JOBS = 200;
const WORST_FIRST = ["failed", "missing", "skipped", "passed"];

let receive, loading;
function loadJobs() {
  const source = one("#groups").dataset.source;
  return (loading ??= new Promise((resolve, reject) => {
    receive = ({ groups, endings }) =>
      resolve(
        groups.map(({ config, prefix, jobs }) =>
          jobs.map(([name, ending, seconds, log = "", command = ""]) => {
            const [status, tone, reason] = endings[ending];
            return { model: prefix + name, name, config, status, tone, reason, seconds, log, command };
          }),
        ),
      );
    const onerror = () => reject(new Error(`${source} could not be loaded. It belongs beside this page.`));
    // A whole script has called `receive` by the time that it is loaded.
    document.head.append(Object.assign(document.createElement("script"), { src: source, onerror, onload: onerror }));
  }));
}

const added = (parent, tag, properties) => parent.appendChild(Object.assign(document.createElement(tag), properties));

function addJobRow(table, job, name) {
  const row = added(table, "tr", { className: job.tone });
  const facts = { status: job.status, reason: job.reason, ran: job.seconds ? `${job.seconds} s` : "" };
  const onclick = () => showJob({ ...job, facts: Object.entries(facts).filter(([, fact]) => fact) });
  added(added(row, "td"), "span", { className: "tag", textContent: job.status });
  added(added(row, "td"), "button", { textContent: name, onclick });
  added(row, "td", { className: "faint", textContent: job.reason });
}

/** Fills `holder` with the jobs that `choose` picks from the groups: the worst first, and a page at a time. */
async function listJobs(holder, choose, nameOf) {
  let jobs;
  try {
    jobs = choose(await loadJobs());
  } catch (error) {
    return holder.replaceChildren(error.message);
  }
  jobs = jobs.toSorted((a, b) => WORST_FIRST.indexOf(a.tone) - WORST_FIRST.indexOf(b.tone));
  holder.replaceChildren(jobs.length ? "" : "No job matches.");
  const table = added(holder, "table", { className: "list lines jobs" });
  const more = added(holder, "button", { className: "more-jobs" });
  more.onclick = () => {
    const shown = table.rows.length;
    for (const job of jobs.slice(shown, shown + PAGE_OF_JOBS)) addJobRow(table, job, nameOf(job));
    const left = jobs.length - table.rows.length;
    Object.assign(more, { textContent: `${left.toLocaleString("en")} more`, hidden: !left });
  };
  more.onclick();
}

function toggleGroup(row) {
  const button = one("button", row);
  const wasOpen = button.ariaExpanded === "true";
  button.ariaExpanded = String(!wasOpen);
  if (wasOpen) return row.nextElementSibling.remove();
  const below = document.createElement("tr");
  row.after(below);
  const cell = added(below, "td", { colSpan: row.cells.length, textContent: "Loading…" });
  listJobs(
    cell,
    (groups) => groups[row.dataset.group],
    (job) => job.name,
  );
}

function findJobs() {
  const words = one("#find").value.toLowerCase().split(/\s+/).filter(Boolean);
  one("#found").hidden = !words.length;
  one("#groups").hidden = words.length > 0;
  const fits = (job) => {
    job.text ??= `${job.model} ${job.config} ${job.status} ${job.reason}`.toLowerCase();
    return words.every((word) => job.text.includes(word));
  };
  if (!words.length) return;
  listJobs(
    one("#found"),
    (groups) => groups.flat().filter(fits),
    (job) => job.model,
  );
}

actions["[data-group]"] = toggleGroup;
one("#find").addEventListener("input", findJobs);
