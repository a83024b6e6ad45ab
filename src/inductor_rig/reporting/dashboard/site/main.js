// Drawing whatever the address asks for.
const VIEWS = new Map([
  ["", ["Overview", overview]],
  ["map", ["Map", map]],
  ["model", ["Model", modelView]],
  ["nights", ["Two nights", twoNights]],
]);
const SPANS = [14, 30, 90, 365];

function onTyping({ target }) {
  const model = choices().view === "model" && target.value.trim() && bestFit(chosenConfigs(), target.value);
  // Typing is one step of the browser's history, not one for each letter.
  location.replace(address({ models: target.value, ...(model && { model }) }));
}

const search = html("input", {
  type: "search",
  name: "models",
  placeholder: "Filter by name",
  "aria-label": "Filter by name",
  input: onTyping,
});
const tabs = new Map([...VIEWS].map(([name, [title]]) => [name, html("a", null, title)]));
one("#views").append(...tabs.values());
const selects = html("span");
filled(one("#filters"), { submit: (event) => event.preventDefault() }, [selects, search]);

function showFilters(view) {
  const fields = FIELDS.filter((field) => VARYING.includes(field) || choices()[field]).map((field) =>
    chooser(field, field, [["", `Every ${field}`], ...valuesOf(field).map((value) => [value || NONE, value || NONE])]),
  );
  const spans = [...new Set([...SPANS, LAST + 1 - firstShown()])]
    .filter((count) => count <= LAST)
    .map((count) => [String(count), `Last ${count} nights`]);
  const span = spans.length > 0 && view !== "nights" && chooser("nights", "Nights", [["", "All nights"], ...spans]);
  redraw(selects, [fields, span]);
  if (search.value !== (choices().models ?? "")) search.value = choices().models ?? "";
  for (const [name, tab] of tabs) Object.assign(tab, { href: address({ view: name }), ariaCurrent: name === view });
}

async function contentOf(view) {
  if (!DATA.configs.length) return verdict(); // No night got as far as its jobs.
  const configs = chosenConfigs();
  if (!configs.length) return empty("No configuration fits the filters.");
  const fits = modelFilter();
  if (!configs.some((config) => config.models.some(fits))) {
    return [html("p", { class: "panel no-fit", role: "status" }, "No model fits the filters."), !view && verdict()];
  }
  return VIEWS.get(view)[1](configs);
}

const stops = () => [...document.querySelectorAll("#view :is(a, button, select, [tabindex='0'])")];

/** Notes the reader's place in this step of the browser's history, for Back and for a reload. */
function rememberPlace() {
  if (one("#view").dataset.address !== location.hash) return;
  history.replaceState({ expanded, scroll: scrollY, focus: stops().indexOf(document.activeElement) }, "");
}

let shownSubject;
async function show() {
  const [asked, place] = [location.hash, history.state];
  const view = VIEWS.has(choices().view) ? choices().view : "";
  const subject = `${view} ${choices().model}`;
  const isNewSubject = subject !== shownSubject;
  const hadFocus = one("#view").contains(document.activeElement);
  expanded = place?.expanded ?? (isNewSubject ? {} : expanded);
  one("#view").ariaBusy = "true";
  showFilters(view);
  const content = await contentOf(view).catch((error) => {
    console.error(error);
    return html("p", { class: "panel", role: "alert" }, tag("failed", "error"), ` ${error.message}`);
  });
  if (asked !== location.hash) return;
  hideTip();
  resizing.disconnect();
  redraw(one("#view"), content);
  filled(one("#view"), { "aria-busy": "false", "data-address": asked }, []);
  for (const holder of document.querySelectorAll(".chart, .night-axis")) {
    fit(holder);
    resizing.observe(holder);
  }
  if (place || isNewSubject) scrollTo(0, place?.scroll ?? 0);
  const hasLostFocus = hadFocus && document.activeElement === document.body;
  (stops()[place?.focus] ?? (hasLostFocus ? one("#view") : null))?.focus({ preventScroll: true });
  shownSubject = subject;
}

history.scrollRestoration = "manual";
// Before whatever changes the address, and after whatever changes the place.
for (const name of ["click", "change", "scrollend", "pagehide"]) addEventListener(name, rememberPlace, true);
addEventListener("keydown", ({ key }) => key === "Enter" && rememberPlace(), true);
addEventListener("click", rememberPlace);
addEventListener("hashchange", show);
show();
