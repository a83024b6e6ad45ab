// The map: a row for each model, and a column for each night.
const HEAT = [
  ["better2", -3],
  ["better1", -1],
  ["level", 1],
  ["worse1", 3],
  ["worse2", Infinity],
];

/** A night's class, by its status, or by how many times the least change its value is from the model's median. */
function shading(model, measure, nights) {
  const curve = model.curves[measure];
  const values = curve ? nights.map((at) => curve.values[at]).filter((value) => value !== null) : [];
  const usual = quantile(values, 0.5);
  return (at) => {
    if (!curve || curve.values[at] === null) {
      const tone = statusAt(model, at)?.tone;
      return measure && tone ? "unmeasured" : tone;
    }
    const excess = (Math.log(curve.values[at] / usual) / Math.log(MEASURES[measure].least)) * (curve.higher ? -1 : 1);
    return HEAT.find(([, below]) => excess < below)[0];
  };
}

function strip(model, measure, nights) {
  const shades = nights.map(shading(model, measure, nights));
  const paths = new Map();
  for (let start = 0, end = 1; start < shades.length; start = end++) {
    while (end < shades.length && shades[end] === shades[start]) end++;
    if (shades[start]) paths.set(shades[start], `${paths.get(shades[start]) ?? ""}M${start},0H${end}V1H${start}z`);
  }
  const tipOf = (at) => {
    const [found, curve] = [statusAt(model, at), model.curves[measure || "latency"]];
    const value = curve?.values[at] && ` ${figure(curve.values[at], curve.unit)}`;
    const status = html("p", null, tag(found?.tone ?? "neutral", found?.status ?? "not run"), value);
    return [html("b", null, model.name), html("p", { class: "faint" }, DATA.nights[at].name), status, found?.reason];
  };
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${nights.length} 1`, preserveAspectRatio: "none" },
    [...paths].map(([shade, d]) => svg("path", { class: shade, d })),
  );
  const ruled = nights.length <= 120 ? "ruled" : "";
  return html(
    "div",
    { class: `strip ${ruled}`, style: `--nights:${nights.length}`, ...nightPicker(model.name, nights, tipOf) },
    drawing,
  );
}

function nightAxis(nights) {
  const draw = (width) =>
    svg(
      "svg",
      { width, height: 20 },
      nightTicks(nights, (at) => ((at - nights[0] + 0.5) * width) / nights.length, width, 0),
    );
  return [html("span"), drawnToFit(draw, { class: "night-axis" })];
}

function mapKey(measure) {
  const least = measure && MEASURES[measure].least;
  const [little, much] = [1, 3].map((power) => `over ${figure(least ** power, "x")}`);
  const names = measure
    ? {
        better2: `${much} better`,
        better1: `${little} better`,
        level: "near the model's median",
        worse1: `${little} worse`,
        worse2: `${much} worse`,
        unmeasured: "not measured",
      }
    : { passed: "passed", failed: "failed", skipped: "skipped", missing: "no verdict", blank: "not run" };
  return Object.entries(names).map(([shade, name]) => html("span", null, html("i", { class: `cell ${shade}` }), name));
}

async function map(configs) {
  const nights = range(firstShown(), LAST);
  const loaded = await withModels(configs);
  const measures = Object.keys(MEASURES).filter((name) =>
    loaded.some(([, models]) => models.some((model) => model.curves[name])),
  );
  const measure = measures.includes(choices().colour) ? choices().colour : "";
  const [fits, onlyTrouble] = [modelFilter(), choices().only === "trouble"];
  const hasFailed = ({ shades, trouble }) => shades[trouble] === "failed";
  const panels = loaded.map(([config, models]) => {
    const rows = models
      .filter((model) => !model.isTotal && fits(model.name) && (!measure || model.curves[measure]))
      .map((model) => ({ model, shades: nights.map(shading(model, measure, nights)) }))
      .map((row) => ({
        ...row,
        trouble: row.shades.findLastIndex((shade) => ["failed", "missing", "worse1", "worse2"].includes(shade)),
      }))
      .filter((row) => row.shades.some(Boolean) && (!onlyTrouble || row.trouble >= 0))
      .sort((a, b) => b.trouble - a.trouble || hasFailed(b) - hasFailed(a));
    const shown = rows.slice(0, MOST_MODELS).map(({ model }) => model);
    const grid = html(
      "div",
      { class: "map", style: `--longest:${Math.max(...shown.map((model) => model.name.length))}ch` },
      nightAxis(nights),
      shown.map((model) => [modelLink(model.name), strip(model, measure, nights)]),
    );
    const remark = `${counted(rows.length, config.noun)}, the latest in trouble first`;
    return rows.length > 0 && panel(null, config.label, remark, grid, moreModels(rows.length, config.noun));
  });
  return [
    html(
      "p",
      { class: "key" },
      chooser("colour", "Colour", [["", "Status"], ...measures.map((name) => [name, MEASURES[name].title])]),
      chooser("only", "Rows", [
        ["", "Every row"],
        ["trouble", "Only those with trouble"],
      ]),
      mapKey(measure),
    ),
    panels.some(Boolean) ? panels : empty("No model fits the filters."),
  ];
}
