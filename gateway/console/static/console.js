// Keeps a page fresh. Everything else works without scripts.

const main = () => document.querySelector("main");

// Refreshing would take away what someone has ticked, typed, opened, scrolled to or selected.
function isInUse() {
  const edited = (box) => box.value !== box.defaultValue;
  const chosen = (list) => list.selectedIndex > 0 && !list.selectedOptions[0].defaultSelected;
  const all = (selector) => [...main().querySelectorAll(selector)];
  return (
    main().querySelector("input:checked, details[open], :is(input, select):focus, :focus-visible, :active") ||
    all("input").some(edited) ||
    all("select").some(chosen) ||
    all("pre").some((text) => text.scrollTop) ||
    !getSelection().isCollapsed
  );
}

async function refresh() {
  let fresh = null;
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
    if (answer.redirected) return location.reload(); // The session has ended.
    if (answer.ok) fresh = new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("main");
  } catch {
    // The notice below tells it.
  }
  document.querySelector("#stale").hidden = fresh !== null;
  if (fresh && !isInUse()) main().replaceWith(fresh);
}

async function keepFresh() {
  while (main().dataset.refresh) {
    await new Promise((wake) => setTimeout(wake, main().dataset.refresh * 1000));
    if (!document.hidden && !isInUse()) await refresh();
  }
}

keepFresh();

addEventListener("keydown", (press) => {
  const box = document.querySelector(".find input");
  if (box && press.key === "/" && !press.target.matches("input, select")) {
    press.preventDefault();
    box.focus();
  }
});
