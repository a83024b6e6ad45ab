// Two nights side by side.
const COLUMNS = [
  ["latency", "value"],
  ["speedup"],
  ["compile CPU time", "compile time"],
  ["peak memory", "compression ratio"],
];
const NEW_STATUS = 1e9;

/** In the first of `measures` that both nights took under the same conditions. */
function measuredChange(model, measures, base, head) {
  for (const measure of measures) {
    const curve = model.curves[measure];
    const [before, after] = [base, head].map((at) => curve?.values[at]);
    if (before && after && holdingAt(curve.conditions, base)[1] === holdingAt(curve.conditions, head)[1]) {
      const ratio = after / before;
      const size = Math.abs(Math.log(ratio)) / Math.log(MEASURES[measure].least);
      return { measure, before, after, ratio, size, unit: curve.unit, higher: curve.higher };
    }
  }
}

function changeCell(change) {
  if (!change) return html("td", { class: "faint" }, "–");
  const { measure, before, after, ratio, size, unit, higher } = change;
  const tone = size > 1 ? `toned ${stepTone(ratio, higher)}` : "faint";
  return html(
    "td",
    { "data-measure": measure },
    faint(`${figure(before)} → ${figure(after, unit)} `),
    html("b", { class: tone }, percent(ratio)),
  );
}

/** Above 1 for a model that changed. A status outranks any measurement, and a lost pass any other status. */
function sizeOf({ before, after, changes }) {
  if (before?.status !== after?.status) return NEW_STATUS + (before?.tone === "passed");
  // Eager's own time wanders, so the speedup decides only where there is no latency.
  const [latency, speedup, ...others] = changes;
  return Math.max(...[latency ?? speedup, ...others].map((change) => change?.size ?? 0));
}

function sideBySide(config, models, base, head) {
  const fits = modelFilter();
  const rows = models
    .map((model) => ({ model, before: statusAt(model, base), after: statusAt(model, head) }))
    .filter(({ model, before, after }) => (before || after) && !model.isTotal && fits(model.name))
    .map((row) => ({ ...row, changes: COLUMNS.map((measures) => measuredChange(row.model, measures, base, head)) }))
    .map((row) => ({ ...row, size: sizeOf(row) }))
    .sort((a, b) => b.size - a.size);
  // A column keeps to one measure, so that its heading and its geomean hold for every cell.
  const columns = COLUMNS.flatMap((measures, index) =>
    measures.map((measure) => [
      measure,
      (row) => (row.changes[index]?.measure === measure ? row.changes[index] : null),
    ]),
  ).filter(([, changeOf]) => rows.some(changeOf));
  const geomeans = columns.map(([measure, changeOf]) => {
    const shared = rows.map(changeOf).filter(Boolean);
    const [before, after] = ["before", "after"].map((side) => geomean(shared.map((change) => change[side])));
    const size = Math.abs(Math.log(after / before)) / Math.log(MEASURES[measure].least);
    return filled(
      changeCell({ ...shared[0], before, after, ratio: after / before, size }),
      { title: `over ${counted(shared.length, "shared model")}` },
      [],
    );
  });
  const status = (found) => tag(found?.tone ?? "neutral", found?.status ?? "absent");
  const line = (row) =>
    html(
      "tr",
      null,
      html("th", null, modelLink(row.model.name)),
      html(
        "td",
        { title: row.after?.reason || null },
        row.size < NEW_STATUS ? faint(row.after.status) : [status(row.before), " → ", status(row.after)],
      ),
      columns.map(([, changeOf]) => changeCell(changeOf(row))),
    );
  const shown = choices().only === "all" ? rows : rows.filter((row) => row.size > 1);
  const passes = (side) =>
    `${rows.filter((row) => row[side]?.tone === "passed").length}/${rows.filter((row) => row[side]).length}`;
  const causes = config.curves.causes?.values;
  const totals = causes ? `${causes[base] ?? "?"} → ${causes[head] ?? "?"} causes` : null;
  const table = html(
    "table",
    null,
    html(
      "thead",
      null,
      html(
        "tr",
        null,
        ["Name", "Status", ...columns.map(([measure]) => MEASURES[measure].title)].map((name) =>
          html("th", null, name),
        ),
      ),
    ),
    html(
      "tbody",
      null,
      html(
        "tr",
        { class: "total" },
        html("th", null, columns.length ? "Geomean of shared models" : "All"),
        html("td", null, totals ?? `${passes("before")} → ${passes("after")} pass`),
        geomeans,
      ),
      shown.slice(0, MOST_MODELS).map(line),
    ),
  );
  return (
    rows.length > 0 &&
    panel(
      null,
      config.label,
      `${rows.filter((row) => row.size > 1).length} of ${counted(rows.length, config.noun)} changed`,
      html("div", { class: "scrolling" }, table),
      moreModels(shown.length, config.noun),
    )
  );
}

async function twoNights(configs) {
  const chosen = choices();
  const nightOf = (id) => DATA.nights.findIndex((night) => night.id === id);
  const unknown = [chosen.base, chosen.head].find((id) => id && nightOf(id) < 0);
  const head =
    nightOf(chosen.head) >= 0 ? nightOf(chosen.head) : Math.max(...configs.map((config) => config.ran.at(-1)));
  const earlier = nightBefore(head, configs);
  const base = nightOf(chosen.base) >= 0 ? nightOf(chosen.base) : earlier >= 0 ? earlier : head;
  const options = DATA.nights.map((night) => [night.id, night.name]).reverse();
  const side = (name, title, at) =>
    panel(
      name,
      title,
      DATA.nights[at].label,
      chooser(name, title, options, DATA.nights[at].id),
      html("p", null, nightFiles(at)),
    );
  const ranOn = (config) => [base, head].filter((at) => config.ran.includes(at));
  const loaded = await withModels(configs.filter((config) => ranOn(config).length === 2));
  const stack = stackChanges(base, head).map(([name, before, after]) =>
    html("p", { class: "stack" }, `${name}: ${before} → ${after}`),
  );
  return [
    unknown &&
      html("p", { class: "panel" }, tag("missing", "not found"), ` The history has no night named ${unknown}.`),
    html("div", { class: "tiles sides" }, side("base", "Base", base), side("head", "Head", head)),
    stack.length > 0 && panel("stack", "Stack changes", null, stack),
    html(
      "p",
      { class: "key" },
      chooser("only", "Rows", [
        ["", "Rows that changed"],
        ["all", "Every row"],
      ]),
      "A change counts from 5%, or 15% in compile time. What was measured another way is left out.",
    ),
    loaded.map(([config, models]) => sideBySide(config, models, base, head)),
    configs
      .filter((config) => ranOn(config).length === 1)
      .map((config) => empty(`${config.label} ran only on ${DATA.nights[ranOn(config)[0]].label}.`)),
  ];
}
