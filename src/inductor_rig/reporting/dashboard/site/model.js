// One model, in every configuration that has it.
function modelLines(found, measure) {
  return found
    .filter(({ model }) => model.curves[measure])
    .map(({ config, model }) => {
      const curve = model.curves[measure];
      const breaks = curve.conditions.slice(1).map(([at]) => at);
      const remark = (at) => (curve.values[at] === null ? (statusAt(model, at)?.status ?? "") : "");
      return { ...curve, config, label: config.label, breaks, remark };
    });
}

function modelChanges({ config, model }) {
  const spells = model.spells.filter(([, status]) => status);
  const statuses = spells.flatMap(([at, status, tone, reason], index) => {
    const before = spells[index - 1]?.[1];
    const isNews = before ? before !== status : tone !== "passed";
    return isNews
      ? [{ at, config, mark: tag(tone, status), text: [before && `was ${before}`, reason].filter(Boolean).join(" · ") }]
      : [];
  });
  const steps = Object.entries(model.curves).flatMap(([measure, curve]) =>
    curve.steps.map(([at, ratio, before, after, isAdjusted]) => {
      const levels = `from a median of ${figure(before, curve.unit)} to ${figure(after, curve.unit)}`;
      const text = `lasting step in ${measure}, ${levels}${isAdjusted ? `, ${ADJUSTED}` : ""}`;
      return { at, config, mark: tag(stepTone(ratio, curve.higher), percent(ratio)), text };
    }),
  );
  return [...statuses, ...steps];
}

const namesIn = (configs) => [...new Set(configs.flatMap(({ models }) => models))].sort(new Intl.Collator().compare);

/** The name that `typed` most likely means: that very one, else the first to begin so, else the first to fit. */
function bestFit(configs, typed) {
  const [names, text] = [namesIn(configs).filter(modelFilter(typed)), typed.trim().toLowerCase()];
  const beginning = names.filter((name) => name.toLowerCase().startsWith(text));
  return beginning.find((name) => name.length === text.length) ?? beginning[0] ?? names[0];
}

/** It offers every name if it can, so that any may be typed. One that the filter would hide clears the filter. */
function modelPicker(configs, name) {
  const [names, fits] = [namesIn(configs), modelFilter()];
  const offered = new Set(names.length > MOST_MODELS ? names.filter(fits).slice(0, MOST_MODELS) : names);
  const options = names.filter((other) => other === name || offered.has(other)).map((other) => [other, other]);
  const changesFor = (model) => (modelFilter()(model) ? { model } : { model, models: "" });
  return chooser("model", "Model", options, name, changesFor);
}

async function modelView(configs) {
  const { model: asked, models: typed = "" } = choices();
  const name = asked && modelFilter()(asked) ? asked : bestFit(configs, typed);
  await loadLists();
  const loaded = await withModels(configs.filter((config) => config.models.includes(name)));
  const found = loaded.map(([config, models]) => ({ config, model: models.find((model) => model.name === name) }));
  const title = html("div", { class: "titled" }, html("h1", null, name), modelPicker(configs, name));
  if (!found.length) return [title, empty("No configuration that fits the filters has this model.")];

  const nights = range(firstShown(), LAST);
  const strips = found.map(({ config, model }) => [html("span", null, config.label), strip(model, "", nights)]);
  const broken = chosenRows(DATA.broken).filter((job) => job.model === name);
  const changes = found
    .flatMap(modelChanges)
    .filter(({ at }) => at >= nights[0])
    .sort((a, b) => b.at - a.at);
  const row = ({ at, config, mark, text }) =>
    html(
      "li",
      { class: "event" },
      nightLink(at),
      html("span", null, mark),
      html("span", null, config.label),
      faint(text),
    );
  const measured = found.filter(({ model }) => Object.keys(model.curves).length).map(({ config }) => config);
  return [
    title,
    broken.length > 0 && panel("broken", "Broken now", null, shortList("broken", broken, ROWS_SHOWN, brokenRow)),
    panel(
      "statuses",
      "Status",
      null,
      html("div", { class: "map roomy" }, nightAxis(nights), strips),
      html("p", { class: "key" }, mapKey("")),
    ),
    measured.length > 0 && [
      chartKey(measured),
      charts(
        (measure) => modelLines(found, measure),
        () => "",
      ),
    ],
    panel(
      "events",
      "Changes",
      "newest first",
      changes.length ? shortList("changes", changes, 15, row) : empty("None on these nights."),
    ),
  ];
}
