// The key has done its work once a page is here, and should not be bookmarked or shown around.
const address = new URL(location);
if (address.searchParams.has("key")) {
  address.searchParams.delete("key");
  history.replaceState(null, "", address);
}

// A page that shows running work marks its <main> with data-refresh, in seconds.
// Its content is then fetched again and swapped in, without losing the reader's place.

const main = document.querySelector("main");
const FOCUSABLE = "a, button, summary, [tabindex]";
const PATIENCE_MS = 15000;
let shown = main.innerHTML;
let isDragging = false;
addEventListener("pointerdown", () => (isDragging = true));
for (const end of ["pointerup", "pointercancel", "blur"]) {
  addEventListener(end, () => (isDragging = false));
}

// The selected text and how far into the page it starts, by which it is found again after a swap.
function selected() {
  const selection = getSelection();
  if (selection.isCollapsed) return null;
  const range = selection.getRangeAt(0);
  const before = new Range();
  before.setStart(main, 0);
  before.setEnd(range.startContainer, range.startOffset);
  return { text: range.toString(), start: before.toString().length };
}

function select({ text, start }) {
  const all = main.textContent;
  const places = [all.lastIndexOf(text, start), all.indexOf(text, start)].filter((at) => at >= 0);
  const [nearest] = places.sort((a, b) => Math.abs(a - start) - Math.abs(b - start));
  if (!text || nearest === undefined) return;
  getSelection().setBaseAndExtent(...pointAt(nearest, 1), ...pointAt(nearest + text.length, 0));
}

// The text node with so many characters before it and at least `room` after, and the offset in it.
function pointAt(offset, room) {
  const texts = document.createTreeWalker(main, NodeFilter.SHOW_TEXT);
  while (offset + room > texts.nextNode().length) offset -= texts.currentNode.length;
  return [texts.currentNode, offset];
}

// Whether a swap would take away half-typed words or a selection. A command that the page no
// longer offers is not worth keeping.
function wouldInterrupt(fresh) {
  if (isDragging || document.activeElement.matches("input, select")) return true;
  const text = selected()?.text;
  if (!text || fresh.textContent.includes(text)) return false;
  return ![...main.querySelectorAll("code")].some((code) => code.textContent === text.trim());
}

function swap(fresh) {
  const all = (selector) => [...main.querySelectorAll(selector)];
  const selection = selected();
  const focused = all(FOCUSABLE).indexOf(document.activeElement);
  const open = new Map(all("details[id]").map((each) => [each.id, each.open]));
  const scrolled = all(".scroll, pre").map((each) => [each.scrollLeft, each.scrollTop]);
  main.replaceChildren(...fresh.childNodes);
  for (const each of all("details[id]")) each.open = open.get(each.id) ?? each.open;
  all(".scroll, pre").forEach((each, i) => each.scrollTo(...(scrolled[i] ?? [0, 0])));
  all(FOCUSABLE)[focused]?.focus({ preventScroll: true });
  if (selection) select(selection);
}

// Returns whether the page is now up to date.
async function refresh() {
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("main");
  if (fresh.innerHTML !== shown) {
    if (wouldInterrupt(fresh)) return false;
    shown = fresh.innerHTML;
    swap(fresh);
  }
  main.dataset.refresh = fresh.dataset.refresh ?? "";
  return true;
}

while (main.dataset.refresh) {
  await new Promise((wake) => setTimeout(wake, main.dataset.refresh * 1000));
  if (document.hidden) continue;
  const isCurrent = await refresh().catch(() => null);
  document.querySelector("#stale").hidden = isCurrent !== null;
  document.querySelector("#held").hidden = isCurrent !== false;
}
