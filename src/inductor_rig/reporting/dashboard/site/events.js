// The lasting changes. An event holds every job that changed together, and the filters choose among those.
const EVENTS_SHOWN = 12;
const JOBS_OF_EVENT = 4;
const ADJUSTED = "adjusted for a busy host";

function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Newest first, each with the `jobs` that the filters leave, the largest change first. */
function chosenEvents() {
  const isChosen = rowFilter();
  const jobOf = ([config, index, ratio, isAdjusted]) => {
    return { config, model: DATA.configs[config].models[index], ratio, isAdjusted };
  };
  return DATA.events
    .filter((event) => event.night >= firstShown())
    .map((event) => ({ ...event, jobs: event.changes.map(jobOf).filter(isChosen) }))
    .filter((event) => event.jobs.length);
}

/** What got worse comes first, then what got better, each by its largest change, and then the statuses. */
function bySize(a, b) {
  const isWorse = ({ jobs }) => jobs[0].ratio > 1;
  const size = ({ jobs }) => Math.abs(Math.log(jobs[0].ratio ?? 1));
  return isWorse(b) - isWorse(a) || size(b) - size(a);
}

function eventRow({ night, kind, metric, jobs }) {
  const size = jobs[0].ratio ? ` ${percent(median(jobs.map((job) => job.ratio)))}` : "";
  const nameOf = (job) =>
    html(
      "li",
      { title: DATA.configs[job.config].label },
      modelLink(job.model),
      job.ratio && jobs.length > 1 && faint(`\u00a0${percent(job.ratio)}`),
      job.isAdjusted && faint(` (${ADJUSTED})`),
      " ",
    );
  return html(
    "li",
    { class: "event" },
    nightLink(night),
    html("span", null, tag(TONES[kind], kind + size)),
    html("span", null, `${metric.replace("_", " ")}, ${counted(jobs.length, "job")}`),
    html("span", null, shortList(`${night} ${kind} ${metric}`, jobs, JOBS_OF_EVENT, nameOf, { class: "names" })),
  );
}

function eventsPanel() {
  const events = chosenEvents();
  if (choices().order === "size") events.sort(bySize);
  const order = chooser("order", "Order", [
    ["", "Newest first"],
    ["size", "Largest first"],
  ]);
  return panel(
    "events",
    "Lasting changes",
    "each with the median change of its jobs",
    html("p", { class: "key" }, order),
    events.length ? shortList("events", events, EVENTS_SHOWN, eventRow) : empty("None on these nights."),
  );
}
