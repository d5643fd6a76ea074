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
let shown = main.innerHTML;

// A swap would take away a selection or half-typed words.
const busy = () =>
  document.hidden ||
  !getSelection().isCollapsed ||
  document.activeElement.matches("input, select");

function swap(fresh) {
  const all = (selector) => [...main.querySelectorAll(selector)];
  const focused = all(FOCUSABLE).indexOf(document.activeElement);
  const open = new Map(all("details[id]").map((each) => [each.id, each.open]));
  const scrolled = all(".scroll, pre").map((each) => [each.scrollLeft, each.scrollTop]);
  main.replaceChildren(...fresh.childNodes);
  for (const each of all("details[id]")) each.open = open.get(each.id) ?? each.open;
  all(".scroll, pre").forEach((each, i) => each.scrollTo(...(scrolled[i] ?? [0, 0])));
  all(FOCUSABLE)[focused]?.focus({ preventScroll: true });
}

async function refresh() {
  const html = await (await fetch(location.href)).text();
  const fresh = new DOMParser().parseFromString(html, "text/html").querySelector("main");
  main.dataset.refresh = fresh.dataset.refresh ?? "";
  if (fresh.innerHTML !== shown && !busy()) {
    shown = fresh.innerHTML;
    swap(fresh);
  }
}

while (main.dataset.refresh) {
  await new Promise((wake) => setTimeout(wake, main.dataset.refresh * 1000));
  if (busy()) continue;
  document.querySelector("#stale").hidden = await refresh().then(() => true, () => false);
}
