// The data, and the choices that select from it. All of those live in the address, after the #.
const DATA = JSON.parse(one("#data").textContent);
const LAST = DATA.nights.length - 1;
const FIELDS = ["stack", "suite", "dtype", "mode", "device", "scenario", "variant"];
const COLOURS = 8;
/** Of models, in one list. The filter reaches the others. */
const MOST_MODELS = 500;
const moreModels = (count, noun) =>
  count > MOST_MODELS &&
  html("p", { class: "faint" }, `And ${counted(count - MOST_MODELS, `more ${noun}`)}. The filter finds them.`);
/** In the order in which they are charted. `least` is the change that matters in one model. */
const MEASURES = {
  "pass rate": { title: "Pass rate", higher: true },
  causes: { title: "Causes found by random programs" },
  speedup: { title: "Speedup", higher: true, least: 1.05 },
  latency: { title: "Latency", least: 1.05 },
  value: { title: "Value", least: 1.05 },
  "compile time": { title: "Compile time", least: 1.15 },
  "compile CPU time": { title: "Compile CPU time", least: 1.15 },
  "peak memory": { title: "Peak memory", least: 1.05 },
  "compression ratio": { title: "Memory compression ratio", higher: true, least: 1.05 },
};
const TONES = {
  ...Object.fromEntries(["broke", "new cause", "slower", "larger"].map((kind) => [kind, "failed"])),
  ...Object.fromEntries(["fixed", "faster", "smaller"].map((kind) => [kind, "passed"])),
  vanished: "missing",
};

const valuesOf = (field) => [...new Set(DATA.configs.map((config) => config.fields[field]))];
const VARYING = FIELDS.filter((field) => valuesOf(field).length > 1);
const named = (config, fields) =>
  fields
    .map((field) => config.fields[field])
    .filter(Boolean)
    .join(" ");
for (const config of DATA.configs) {
  config.label = named(config, VARYING) || named(config, FIELDS) || "results";
  config.group =
    named(
      config,
      VARYING.filter((field) => field !== "scenario"),
    ) ||
    config.fields.suite ||
    "results";
  config.ran = config.nights.flatMap(([first, last]) => range(first, last));
  config.ranWhole = new Set(config.wholeNights.flatMap(([first, last]) => range(first, last)));
}
const GROUPS = [...new Set(DATA.configs.map((config) => config.group))];
const colourOf = (config) => `colour${GROUPS.indexOf(config.group) % COLOURS}`;

const choices = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const OF_ONE_VIEW = ["view", "model", "base", "head", "colour", "only", "order"];

/** The present address with `changes`. Another view keeps the filters, and drops the rest. */
function address(changes) {
  const kept = Object.entries(choices()).filter(([name]) => !("view" in changes && OF_ONE_VIEW.includes(name)));
  const chosen = Object.entries({ ...Object.fromEntries(kept), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(chosen)}`;
}
const choose = (changes) => (location.hash = address(changes));

const NONE = "(none)";
function chosenConfigs() {
  const chosen = choices();
  const fits = (config, field) => !chosen[field] || chosen[field] === (config.fields[field] || NONE);
  return DATA.configs.filter((config) => FIELDS.every((field) => fits(config, field)));
}

/** Any word of `typed` may fit. Text that stands whole in a name, as a pasted test's does, is one word. */
function modelFilter(typed = choices().models ?? "") {
  const text = typed.trim().toLowerCase();
  const isInName = DATA.configs.some(({ models }) => models.some((name) => name.toLowerCase().includes(text)));
  const words = isInName ? [text] : text.split(/[\s,]+/).filter(Boolean);
  return (name) => !words.length || words.some((word) => name.toLowerCase().includes(word));
}

/** Says whether the filters leave a row, which has a `config` and a `model`. */
function rowFilter() {
  const [configs, fits] = [chosenConfigs(), modelFilter()];
  return (row) => configs.includes(DATA.configs[row.config]) && fits(row.model);
}
const chosenRows = (rows) => rows.filter(rowFilter());

const firstShown = () => Math.max(LAST + 1 - (Math.max(parseInt(choices().nights), 0) || Infinity), 0);

/** Names may repeat, as when a commit was measured twice. The first keeps its address as the history grows. */
const seenNames = new Map();
for (const night of DATA.nights) {
  const count = seenNames.set(night.name, (seenNames.get(night.name) ?? 0) + 1).get(night.name);
  night.id = count > 1 ? `${night.name}~${count}` : night.name;
}

/** The address of a night, set against the one before it that ran any of the same configurations. */
const nightAddress = (at) => address({ view: "nights", head: DATA.nights[at].id });
const nightLink = (at) => html("a", { href: nightAddress(at), title: DATA.nights[at].name }, DATA.nights[at].label);
const modelLink = (name) => html("a", { class: "model", href: address({ view: "model", model: name }) }, name);

function nightBefore(at, configs) {
  const earlier = configs.filter((config) => config.ran.includes(at)).map((c) => c.ran[c.ran.indexOf(at) - 1] ?? -1);
  return Math.max(-1, ...earlier);
}

function nightFiles(at) {
  const { reports = [], findings = [] } = DATA.nights[at];
  const names = reports.map((href, index) => [reports.length > 1 ? `report ${index + 1}` : "report", href]);
  names.push(...findings.map(([model, href]) => [`finding on ${model}`, href]));
  return between(
    names.map(([name, href]) => html("a", { href }, name)),
    " · ",
  );
}

/** The facts of a single stack, once for each stack of `other` if that is of a matrix. */
function forEachStack(facts, other) {
  const prefixes = Object.keys(other).flatMap((name) => name.match(/^.+: (?=stack digest$)/) ?? []);
  if (!("stack digest" in facts && prefixes.length)) return facts;
  const under = (prefix) => Object.keys(facts).map((name) => [name === "hardware" ? name : prefix + name, facts[name]]);
  return Object.fromEntries(prefixes.flatMap(under));
}

/** As [component, before, after]. The digest says less than any other difference. */
function stackChanges(base, head) {
  const [older, newer] = [base, head].map((at) => DATA.stacks[DATA.nights[at]?.stack] ?? {});
  const [before, after] = [forEachStack(older, newer), forEachStack(newer, older)];
  if (!Object.keys(before).length || !Object.keys(after).length) return [];
  const changed = Object.keys({ ...before, ...after }).filter((name) => before[name] !== after[name]);
  const telling = changed.filter((name) => !name.endsWith("digest"));
  const short = (value = "none") => (/^[0-9a-f]{16,}$/.test(value) ? value.slice(0, 10) : value);
  return (telling.length ? telling : changed).map((name) => [name, short(before[name]), short(after[name])]);
}

/** `changes` lists [night, ...] only for the nights on which something became different. */
const holdingAt = (changes, night) => changes.findLast(([first]) => first <= night) ?? [];

function statusAt(model, night) {
  const [, status, tone, reason] = holdingAt(model.spells, night);
  return status && { status, tone, reason };
}

/** A script can be loaded from a folder, where fetch() is refused. Each calls `receive` just before its load event. */
let received;
const receive = (data) => (received = data);
const loading = new Map();

function loadFile(file) {
  const load = (resolve, reject) => {
    const fail = () => reject(new Error(`${file} could not be loaded. The site may be newer: reload the page.`));
    document.head.append(html("script", { src: file, load: () => resolve(received), error: fail }));
  };
  if (!loading.has(file)) loading.set(file, new Promise(load));
  return loading.get(file);
}
const withModels = (configs) => Promise.all(configs.map(async (config) => [config, await loadFile(config.file)]));

/** Lists that are too long for the first page have a file of their own. */
async function loadLists() {
  if (DATA.listsFile) Object.assign(DATA, await loadFile(DATA.listsFile));
}
