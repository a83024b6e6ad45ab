// The jobs of a large run, which are loaded when a group is first opened or a search is typed.
const PAGE_OF_JOBS = 200;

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
  jobs = jobs.toSorted((a, b) => TONES.indexOf(a.tone) - TONES.indexOf(b.tone));
  holder.replaceChildren(jobs.length ? "" : "No job matches.");
  const table = added(holder, "table", { className: "list lines jobs" });
  const more = added(holder, "button", { className: "more-jobs" });
  const showMore = () => {
    const shown = table.rows.length;
    for (const job of jobs.slice(shown, shown + PAGE_OF_JOBS)) addJobRow(table, job, nameOf(job));
    const left = jobs.length - table.rows.length;
    Object.assign(more, { textContent: `${left.toLocaleString("en")} more`, hidden: !left });
  };
  more.onclick = () => {
    const shown = table.rows.length;
    showMore();
    one("button", table.rows[shown]).focus();
  };
  showMore();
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
  const isSearching = Boolean(one("#find").value.trim());
  one("#found").hidden = !isSearching;
  one("#groups").hidden = isSearching;
  if (!isSearching) return;
  const choose = (groups) => {
    const jobs = groups.flat();
    const statuses = jobs.map((job) => job.status);
    const fits = jobFilter(one("#find"), statuses);
    return jobs.filter((job) => fits(job, `${job.config} ${job.reason}`));
  };
  listJobs(one("#found"), choose, (job) => job.model);
}

actions["[data-group]"] = toggleGroup;
one("#find").addEventListener("input", findJobs);
