// What the reader operates: lists that grow, choosers, and drawings in which a night can be picked.
const PAGE_OF_ROWS = 500;
/** By the name of a list, how many of its rows the reader has asked for. */
let expanded = {};

/** The first `most` of `items`, and a button for more, which are only made when it is pressed. */
function shortList(name, items, most, make, attributes = { class: "rows" }) {
  const list = html("ul", attributes);
  const more = html("button", { class: "more" });
  const showUpTo = (count) => {
    filled(list, null, items.slice(list.children.length, count).map(make));
    more.hidden = count >= items.length;
    more.textContent = more.hidden ? "" : `${(items.length - count).toLocaleString("en")} more`;
  };
  more.onclick = () => {
    const shown = list.children.length;
    showUpTo((expanded[name] = shown + PAGE_OF_ROWS));
    filled(list.children[shown], { tabindex: -1 }, []).focus();
  };
  showUpTo(expanded[name] ?? most);
  return [list, more];
}

/** `changesFor` gives what a value changes in the address. */
function chooser(name, label, options, chosen = choices()[name] ?? "", changesFor = (value) => ({ [name]: value })) {
  const items = options.map(([value, text]) => html("option", { value, selected: value === chosen && "" }, text));
  return html("select", { name, "aria-label": label, change: ({ target }) => choose(changesFor(target.value)) }, items);
}

/**
 * Gives `holder` new content. A chooser that has the focus stays in the page while all around it is replaced,
 * since a new one would forget the letters that have been typed into it.
 */
function redraw(holder, content) {
  const fresh = html("div", null, content);
  let kept = document.activeElement;
  let twin = holder.contains(kept) && fresh.querySelector(`select[name="${kept.name}"]`);
  if (!twin || twin.textContent !== kept.textContent) {
    holder.replaceChildren(...fresh.childNodes);
    if (twin) twin.focus({ preventScroll: true });
    return;
  }
  kept.value = twin.value;
  for (; kept !== holder; [kept, twin] = [kept.parentNode, twin.parentNode]) {
    const siblings = [...twin.parentNode.childNodes];
    for (const outdated of [...kept.parentNode.childNodes]) if (outdated !== kept) outdated.remove();
    kept.before(...siblings.slice(0, siblings.indexOf(twin)));
    kept.after(...siblings.slice(siblings.indexOf(twin) + 1));
  }
}

/** Beside the point `x`, `y` of the window. */
function showTip(x, y, content) {
  const tip = one("#tip");
  tip.replaceChildren();
  filled(tip, { style: "" }, [content]).hidden = false;
  const beside = (at, size, room) => Math.max(4, at + 14 + size < room ? at + 14 : at - 14 - size);
  const [left, top] = [beside(x, tip.offsetWidth, innerWidth), beside(y, tip.offsetHeight, innerHeight)];
  Object.assign(tip.style, { left: `${left + scrollX}px`, top: `${top + scrollY}px` });
}
const hideTip = () => (one("#tip").hidden = true);

/**
 * The attributes of a drawing with a column for each of `nights`, between its `margin`s. Pointing at a night, or
 * reaching it with the arrow keys, shows `tipOf(night)`. A click or Enter compares it with the night before.
 */
function nightPicker(label, nights, tipOf, margin = { left: 0, right: 0 }) {
  let index = nights.length - 1;
  const pitchIn = (box) => (box.width - margin.left - margin.right) / nights.length;
  function pick(drawing, wanted, y) {
    index = Math.min(Math.max(wanted, 0), nights.length - 1);
    const box = drawing.getBoundingClientRect();
    const x = margin.left + (index + 0.5) * pitchIn(box);
    drawing.style.setProperty("--cursor", `${x}px`);
    showTip(box.left + x, y ?? box.top + box.height / 2, tipOf(nights[index]));
  }
  function pointAt({ currentTarget, clientX, clientY }) {
    const box = currentTarget.getBoundingClientRect();
    pick(currentTarget, Math.floor((clientX - box.left - margin.left) / pitchIn(box)), clientY);
  }
  const open = () => (location.hash = nightAddress(nights[index]));
  return {
    tabindex: 0,
    role: "application",
    "aria-label": `${label} by night. The arrow keys pick a night, and Enter opens it`,
    pointermove: pointAt,
    pointerleave: ({ pointerType }) => pointerType === "touch" || hideTip(),
    click(event) {
      pointAt(event);
      // A finger cannot hover, so its tap only shows the figures.
      if (event.pointerType !== "touch") open();
    },
    focus: ({ target }) => pick(target, index),
    blur: hideTip,
    keydown(event) {
      const wanted = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: Infinity }[event.key];
      if (event.key === "Enter") open();
      if (event.key === "Escape") hideTip();
      if (wanted === undefined || event.altKey || event.metaKey) return;
      event.preventDefault();
      pick(event.target, wanted);
    },
  };
}
