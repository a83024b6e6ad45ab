// The first page: what is broken, what changed last night, what expires, and then the curves.
const ROWS_SHOWN = 6;
const REASONS_SHOWN = 3;
const EXPIRING_DAYS = 14;

/** By the reader's calendar, since a site may be read long after it was built. */
const daysLeft = (day) => Math.round((Date.parse(day) - Date.parse(new Date().toLocaleDateString("sv"))) / 864e5);
const VERDICT_TONES = { passed: "passed", failed: "failed", incomplete: "missing" };

function jobRow(job, mark, ...detail) {
  return html(
    "li",
    null,
    html("div", null, modelLink(job.model), mark),
    html("p", { class: "faint" }, between([DATA.configs[job.config].label, ...detail.filter(Boolean)], " · ")),
  );
}

const acceptedBecause = ({ reason, link }) =>
  (reason || link) &&
  html("span", null, link ? html("a", { href: link, rel: "noreferrer" }, reason || "tracked here") : reason);

function brokenRow(job) {
  const isCause = DATA.configs[job.config].noun === "cause" && job.tone === "failed";
  const fromTheStart = isCause ? "first found on " : "never passed, first run on ";
  const since = [job.hasPassed ? "since " : fromTheStart, nightLink(job.since), ` (${counted(job.runs, "run")})`];
  const { reports = [] } = DATA.nights[job.latest];
  return jobRow(
    job,
    tag(job.isExcused ? "neutral" : job.tone, job.status),
    since,
    job.recoveries > 1 && `has recovered ${job.recoveries} times lately`,
    job.accepted && (job.accepted.expires && daysLeft(job.accepted.expires) < 0 ? "acceptance expired" : "accepted"),
    job.accepted && acceptedBecause(job.accepted),
    job.finding && html("a", { href: job.finding }, "finding"),
    isCause && reports.length === 1 && html("a", { href: `${reports[0]}#${encodeURIComponent(job.model)}` }, "code"),
    job.reason,
  );
}

function moveRow(move) {
  const levels = [move.before, move.after].map((level) => (move.measure ? figure(level, move.unit) : level));
  const mark = tag(TONES[move.kind] ?? "neutral", move.ratio ? `${move.kind} ${percent(move.ratio)}` : move.kind);
  return jobRow(move, mark, `${move.measure ?? ""} ${levels.filter(Boolean).join(" → ")}`.trim());
}

function expiringRow(job) {
  const days = daysLeft(job.expires);
  const when = days < 0 ? "expired" : days ? `${counted(days, "day")} left` : "last day";
  return jobRow(job, tag(days < 0 ? "failed" : "missing", when), `until ${job.expires}`, acceptedBecause(job));
}

/** The judge's verdict, whatever the filters. The reader's clock only picks among the headings that were built. */
function verdict() {
  const shown = DATA.headings.findLast(({ after }) => after === null || after * 1000 < Date.now());
  const latest = DATA.lastNight.map((at) =>
    html(
      "span",
      null,
      html("a", { href: nightAddress(at) }, DATA.nights[at].name),
      nightFiles(at).length > 0 && [" (", nightFiles(at), ")"],
    ),
  );
  const reasonRow = (reason) =>
    html("li", { class: "gap" }, tag(VERDICT_TONES[reason.verdict], reason.verdict), ` ${reason.text}`);
  return html(
    "header",
    { class: `panel ${VERDICT_TONES[shown.verdict]}`, "data-verdict": shown.verdict },
    html("h1", null, shown.title),
    html(
      "p",
      { class: "faint" },
      tag(VERDICT_TONES[shown.verdict], shown.verdict),
      " Last night: ",
      between(latest, ", "),
      ` · ${counted(LAST + 1, "night")} of ${counted(DATA.configs.length, "configuration")}`,
      ["models", ...FIELDS].some((name) => choices()[name]) && " · this verdict is on all jobs, whatever the filters",
    ),
    DATA.reasons.length > 0 && shortList("reasons", DATA.reasons, REASONS_SHOWN, reasonRow),
  );
}

function lastNightPanel(configs) {
  const worse = ["broke", "new cause", "vanished", "slower", "larger"];
  const order = [...worse, "note", "changed", "new", "not found", "fixed", "faster", "smaller"];
  const moves = chosenRows(DATA.moves).sort((a, b) => order.indexOf(a.kind) - order.indexOf(b.kind));
  const kinds = [...Map.groupBy(moves, (move) => move.kind)].map(([kind, own]) =>
    kind === "new cause" ? counted(own.length, kind) : `${own.length.toLocaleString("en")} ${kind}`,
  );
  const stack = new Set(
    DATA.lastNight
      .flatMap((at) => stackChanges(nightBefore(at, configs), at))
      .map(([name, before, after]) => `${name}: ${before} → ${after}`),
  );
  const compared = DATA.lastNight.some((at) => nightBefore(at, configs) >= 0);
  return panel(
    "changed",
    "Changed last night",
    kinds.join(", "),
    [...stack].map((line) => html("p", { class: "stack" }, line)),
    moves.length
      ? shortList("moves", moves, ROWS_SHOWN - 1, moveRow)
      : empty(compared ? "No job changed beyond its noise." : "There are no two nights to compare."),
  );
}

function expiringPanel() {
  const all = chosenRows(DATA.expiring);
  const soon = all.filter((job) => daysLeft(job.expires) <= EXPIRING_DAYS);
  const none = all.length
    ? `The next is ${all[0].model}, on ${all[0].expires}.`
    : "No accepted failure has an expiry date.";
  return panel(
    "expiring",
    "Acceptances expiring",
    `within ${EXPIRING_DAYS} days`,
    soon.length ? shortList("expiring", soon, ROWS_SHOWN, expiringRow) : empty(none),
  );
}

function curveLines(configs, measure) {
  const isChecked = (config) =>
    configs.some((other) => other.group === config.group && other.fields.scenario === "accuracy");
  const isShown = (config) => measure !== "pass rate" || config.fields.scenario === "accuracy" || !isChecked(config);
  return configs
    .filter((config) => config.curves[measure] && isShown(config))
    .map((config) => {
      const curve = config.curves[measure];
      const remark = (at) =>
        curve.values[at] === null || !curve.models.length ? "" : `of ${counted(holdingAt(curve.models, at)[1], config.noun)}`;
      const dashed =
        measure === "pass rate" && VARYING.includes("scenario") && config.fields.scenario === "performance";
      return { ...curve, config, label: config.label, remark, dashed };
    });
}

async function overview(configs) {
  await loadLists();
  const broken = chosenRows(DATA.broken);
  const timedOnly = curveLines(configs, "pass rate").some((line) => line.dashed) ? "dashed if only timed" : "";
  return [
    verdict(),
    html(
      "div",
      { class: "tiles now" },
      panel(
        "broken",
        "Broken now",
        "the latest to break first",
        broken.length ? shortList("broken", broken, ROWS_SHOWN, brokenRow) : empty("Nothing."),
      ),
      html("div", null, lastNightPanel(configs), expiringPanel()),
    ),
    heading(
      "Over the nights",
      choices().models
        ? "of all jobs, whatever the name in the filter"
        : "geomeans are over shared models, so one that fails or is added does not move them",
    ),
    chartKey(configs),
    charts(
      (measure) => curveLines(configs, measure),
      (measure) => (measure === "pass rate" ? timedOnly : measure === "causes" ? "" : "geomean"),
    ),
    eventsPanel(),
    DATA.notes.length > 0 &&
      panel(
        "notes",
        "Notes",
        "on reading the history",
        shortList("notes", DATA.notes, 3, (note) => html("li", null, note)),
      ),
  ];
}
