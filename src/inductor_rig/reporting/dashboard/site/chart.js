// Line charts over the nights, drawn at the size that they get, so that their text is never stretched.
const MARGIN = { left: 46, right: 10, top: 12, bottom: 24 };
const HEIGHT = 200;
/** A running median over this many nights says what is usual, and what is a spike. */
const SPIKE = 15;
const MOST_RINGS = 10;

const drawnToFit = (draw, attributes) => Object.assign(html("div", attributes), { draw });

function fit(holder) {
  const width = holder.clientWidth;
  if (width && width !== holder.drawnAt) holder.replaceChildren(holder.draw((holder.drawnAt = width)));
}
const resizing = new ResizeObserver((entries) => entries.forEach(({ target }) => fit(target)));

/** The range of the running medians, and of whatever lies near it. A spike stays outside. */
function valueRange(lines, nights) {
  const series = lines.map((line) => nights.map((at) => line.values[at]).filter((value) => value !== null));
  if (lines[0].isCount) return [0, Math.max(1.04 * quantile(series.flat(), 1), 1)];
  const medians = series.flatMap((values) =>
    values.map((_, index) => {
      const first = Math.max(Math.min(index - (SPIKE >> 1), values.length - SPIKE), 0);
      return quantile(values.slice(first, first + SPIKE), 0.5);
    }),
  );
  // A level that has only just begun is the one that the reader came for.
  medians.push(...series.filter((values) => values.length > 2).map((values) => quantile(values.slice(-3), 0.5)));
  const [low, high] = [quantile(medians, 0), quantile(medians, 1)];
  const areTooFew = series.every((values) => values.length < 4);
  const reach = choices().range === "full" || areTooFew ? Infinity : Math.max(0.7 * (high - low), 0.2 * high);
  const kept = series.flat().filter((value) => value >= low - reach && value <= high + reach);
  const [least, most] = [quantile(kept, 0), quantile(kept, 1)];
  // A steady model must not have its noise drawn as mountains.
  const spare = Math.max(0.04 * (most - least), (0.1 * most - (most - least)) / 2) || 1;
  return [Math.max(least - spare, 0), Math.min(most + spare, lines[0].unit === "%" ? 100 : Infinity)];
}

function valueTicks(low, high) {
  const rough = (high - low) / 7;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 2.5, 5, 10].map((multiple) => multiple * power).find((multiple) => multiple >= rough);
  return range(Math.ceil(low / step), Math.floor(high / step)).map((index) => Number((index * step).toPrecision(6)));
}

/** Counted back from the last night, as many as have room. */
function nightTicks(nights, x, width, y) {
  const room = 6.5 * Math.max(...nights.map((at) => DATA.nights[at].label.length));
  const every = Math.ceil(nights.length / Math.max(Math.floor(width / (1.5 * room + 12)), 1));
  return nights
    .filter((at) => (LAST - at) % every === 0)
    .map((at) => [
      svg("line", { class: "axis", x1: x(at), x2: x(at), y1: y, y2: y + 4 }),
      svg(
        "text",
        { x: Math.min(Math.max(x(at), room / 2), width - room / 2), y: y + 16, "text-anchor": "middle" },
        DATA.nights[at].label,
      ),
    ]);
}

const stepTone = (ratio, higher) => (ratio > 1 === Boolean(higher) ? "passed" : "failed");

function drawLine(line, nights, x, y, [low, high]) {
  const measured = nights.filter((at) => line.values[at] !== null);
  const place = (at) => `${x(at).toFixed(1)},${y(line.values[at]).toFixed(1)}`;
  // A line is not drawn across a night that should have had a value, as if it were known.
  const isGap = (at) => line.values[at] === null && line.config.ranWhole.has(at);
  const starts = measured.map(
    (at, index) => !index || line.breaks.includes(at) || range(measured[index - 1], at).some(isGap),
  );
  const spikes = measured.filter((at) => line.values[at] < low || line.values[at] > high);
  const dotted = measured.filter(
    (_, index) => measured.length <= 40 || index === measured.length - 1 || (starts[index] && starts[index + 1]),
  );
  return svg(
    "g",
    { class: line.colour },
    svg("path", {
      class: `line ${line.dashed ? "dashed" : ""}`,
      d: measured.map((at, index) => (starts[index] ? "M" : "L") + place(at)).join(""),
    }),
    dotted.map((at) => svg("circle", { cx: x(at), cy: y(line.values[at]), r: 2 })),
    spikes.map((at) =>
      svg("path", { class: "spike", d: `M${place(at)}m-3.5,0h7l-3.5,${line.values[at] > high ? -7 : 7}z` }),
    ),
    line.steps
      .filter(([at]) => measured.includes(at))
      .sort(([, a], [, b]) => Math.abs(Math.log(b)) - Math.abs(Math.log(a)))
      .slice(0, MOST_RINGS)
      .map(([at, ratio]) =>
        svg("circle", { class: `step ${stepTone(ratio, line.higher)}`, cx: x(at), cy: y(line.values[at]), r: 3.5 }),
      ),
  );
}

function chartTip(lines, at, changes) {
  const rows = lines
    .filter((line) => line.values[at] !== null || line.remark(at))
    .map((line) => {
      const [, ratio, , , isAdjusted] = line.steps.find(([night]) => night === at) ?? [];
      return html(
        "p",
        { class: line.colour },
        html("i", { class: "swatch" }),
        `${line.label} `,
        line.values[at] !== null && html("b", null, figure(line.values[at], line.unit)),
        faint(` ${line.remark(at)}`),
        ratio !== undefined && [" ", tag(stepTone(ratio, line.higher), `step ${percent(ratio)}`)],
        isAdjusted && faint(` (${ADJUSTED})`),
        line.breaks.includes(at) && faint(" (measured another way from here on)"),
      );
    });
  const stack = changes.map(([name, before, after]) => html("p", { class: "faint" }, `${name}: ${before} → ${after}`));
  return [html("b", null, DATA.nights[at].name), rows, stack];
}

/** A line has `values` by night, `steps`, `breaks`, `unit`, `higher`, `label`, `colour`, `remark(night)` and `config`. */
function chart(title, allLines) {
  const nights = range(firstShown(), LAST);
  const lines = allLines.filter((line) => nights.some((at) => line.values[at] !== null));
  if (!lines.length) return empty("Not measured on these nights.");
  const configs = lines.map((line) => line.config);
  const recorded = DATA.stacks.length > 1;
  const changes = new Map(nights.map((at) => [at, recorded ? stackChanges(nightBefore(at, configs), at) : []]));
  const [low, high] = valueRange(lines, nights);
  const ticks = valueTicks(low, high).filter((value) => !lines[0].isCount || Number.isInteger(value));

  function draw(width) {
    const [right, bottom] = [width - MARGIN.right, HEIGHT - MARGIN.bottom];
    const pitch = (right - MARGIN.left) / nights.length;
    const x = (at) => MARGIN.left + (at - nights[0] + 0.5) * pitch;
    const y = (value) => bottom - Math.min(Math.max((value - low) / (high - low), 0), 1) * (bottom - MARGIN.top);
    const unit = ["x", "%"].includes(lines[0].unit) ? figure(1, lines[0].unit).slice(1) : "";
    return svg(
      "svg",
      { width, height: HEIGHT, role: "img", "aria-label": `${title} by night` },
      ticks.map((value) => [
        svg("line", { class: "rule", x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) }),
        svg("text", { class: "value", x: MARGIN.left - 6, y: y(value) + 4, "text-anchor": "end" }, value + unit),
      ]),
      svg("line", { class: "axis", x1: MARGIN.left, x2: right, y1: bottom, y2: bottom }),
      nightTicks(nights, x, width, bottom),
      nights
        .filter((at) => changes.get(at).length)
        .map((at) => svg("path", { class: "stack-change", d: `M${x(at)},${bottom}v-7` })),
      lines.map((line) => drawLine(line, nights, x, y, [low, high])),
    );
  }
  const tipOf = (at) => chartTip(lines, at, changes.get(at));
  return drawnToFit(draw, { class: "chart", ...nightPicker(title, nights, tipOf, MARGIN) });
}

/** A panel for each measure that `linesOf` has lines for. */
function charts(linesOf, remarkOn) {
  const panels = Object.entries(MEASURES).map(([measure, { title, higher }]) => {
    const lines = linesOf(measure).map((line) => ({ higher, colour: colourOf(line.config), ...line }));
    const unit = lines.length && !["x", "%"].includes(lines[0].unit) && lines[0].unit;
    const remark = [unit, remarkOn(measure), lines[0]?.higher ? "higher is better" : "lower is better"];
    return lines.length > 0 && panel(null, title, remark.filter(Boolean).join(", "), chart(title, lines));
  });
  return html("div", { class: "tiles charts" }, panels);
}

function chartKey(configs) {
  const groups = new Map(configs.map((config) => [config.group, config]));
  const mark = (kind, text) => html("span", null, html("i", { class: kind }), text);
  return html(
    "p",
    { class: "key" },
    [...groups].map(([name, config]) => mark(`swatch ${colourOf(config)}`, name)),
    mark("ring", "lasting step"),
    DATA.stacks.length > 1 && mark("tick", "stack change"),
    mark("arrow", "off the scale"),
    chooser("range", "Scale", [
      ["", "Clip spikes"],
      ["full", "Full range"],
    ]),
  );
}
