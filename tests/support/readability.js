// Checks of a page as the browser has laid it out. Each gives the texts of the elements that fail it.
const pixel = Object.assign(document.createElement("canvas"), { width: 1, height: 1 }).getContext("2d", {
  willReadFrequently: true,
});
const ownText = (element) =>
  [...element.childNodes].map((node) => (node.nodeType === Node.TEXT_NODE ? node.data.trim() : "")).join("");
const withText = () =>
  [...document.body.querySelectorAll("*")].filter((element) => ownText(element) && element.checkVisibility());
const lineage = (element) => (element ? [...lineage(element.parentElement), element] : []);

/** The relative luminance of colours that are laid over each other, as WCAG 2 defines it. */
function luminance(colours) {
  for (const colour of ["white", ...colours]) {
    pixel.fillStyle = colour;
    pixel.fillRect(0, 0, 1, 1);
  }
  const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  const [red, green, blue] = [...pixel.getImageData(0, 0, 1, 1).data].map((value) => linear(value / 255));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

function lowContrast() {
  return withText().flatMap((element) => {
    const behind = lineage(element).map((each) => getComputedStyle(each).backgroundColor);
    const ink = getComputedStyle(element)[element instanceof SVGElement ? "fill" : "color"];
    const [darker, lighter] = [luminance(behind), luminance([...behind, ink])].sort((a, b) => a - b);
    const contrast = (lighter + 0.05) / (darker + 0.05);
    return contrast < 4.5 ? [`${ownText(element)}: ${contrast.toFixed(2)}`] : [];
  });
}

/** Text that is cut off, sticks out of the page, or has only a few letters on each of many lines. */
function cramped() {
  const isCramped = (element) => {
    const contents = document.createRange();
    contents.selectNodeContents(element);
    const box = contents.getBoundingClientRect();
    const isCut = getComputedStyle(element).textOverflow === "ellipsis" && element.scrollWidth > element.clientWidth;
    const canScroll = lineage(element).some((each) => getComputedStyle(each).overflowX === "auto");
    const sticksOut = !canScroll && (box.left < 0 || box.right > document.documentElement.clientWidth);
    return isCut || sticksOut || (box.width < 80 && box.height > 70);
  };
  return withText().filter(isCramped).map(ownText);
}

/** The element with the focus, if something else is drawn over it. */
function coveredFocus() {
  const element = document.activeElement;
  const [{ left, top, width, height }] = element.getClientRects();
  const onTop = document.elementFromPoint(left + width / 2, top + Math.min(height / 2, 8));
  const isInView = element === document.body || element.contains(onTop) || onTop?.contains(element);
  return isInView ? [] : [element.textContent];
}
