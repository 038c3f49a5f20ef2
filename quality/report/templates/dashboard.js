// A live page fetches its own address again, and changes only what differs. So focus, a selection, an open list and a
// click that has begun all outlast a refresh.

// What a node must share with its counterpart. The space before an element goes with that element.
function kindOf(node) {
  const keyed = node.nodeType === Node.TEXT_NODE ? node.nextSibling : node;
  return `${node.nodeName} ${keyed?.id || keyed?.dataset?.key || ""}`;
}

// Makes `old` the same as `fresh`, and keeps each node that has a counterpart there.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

function patchChildren(old, fresh) {
  const spare = new Map();
  for (const node of [...old.childNodes].reverse()) {
    if (!spare.has(kindOf(node))) spare.set(kindOf(node), []);
    spare.get(kindOf(node)).push(node);
  }
  const children = [...fresh.childNodes].map((node) => {
    const counterpart = spare.get(kindOf(node))?.pop();
    if (counterpart) patch(counterpart, node);
    return counterpart ?? node;
  });
  for (const nodes of spare.values()) nodes.forEach((node) => node.remove());

  // Moving a node takes its focus away, so the others are moved around the one that has it.
  const focused = children.find((node) => node.contains(document.activeElement));
  let next = null;
  for (const node of children.reverse()) {
    if (node !== focused && (node.parentNode !== old || node.nextSibling !== next)) old.insertBefore(node, next);
    next = node;
  }
}

function follow(live) {
  const stale = document.getElementById("stale");
  let timer;
  let latest;
  let isPressed = false;
  let waiting = null;

  // Nothing moves between a press and its click.
  function show(page) {
    waiting = isPressed ? page : null;
    if (isPressed) return;
    document.title = page.title;
    patch(live, page.getElementById("live"));
  }

  async function refresh() {
    clearTimeout(timer);
    if (document.hidden) return;
    latest?.abort();
    const own = (latest = new AbortController());
    try {
      const signal = AbortSignal.any([own.signal, AbortSignal.timeout(30000)]);
      const response = await fetch(location.href, { headers: { "Icegauge-Refresh": "1" }, signal });
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const isLive = page.getElementById("live") !== null;
      // The job has its report, or the session has ended, or what was shown has gone.
      if (!isLive && response.status < 500) return location.reload();
      if (isLive) show(page);
      stale.hidden = isLive;
    } catch {
      if (own.signal.aborted) return;
      stale.hidden = false;
    }
    timer = setTimeout(refresh, 1000 * live.dataset.seconds);
  }

  function go(address, delay = 0) {
    history.replaceState(null, "", address);
    latest?.abort();
    clearTimeout(timer);
    timer = setTimeout(refresh, delay);
  }

  function search(event) {
    const form = event.target.closest("form[data-in-place]");
    if (!form) return;
    event.preventDefault();
    const given = [...new FormData(form)].filter(([, value]) => value !== "");
    go(given.length ? `?${new URLSearchParams(given)}` : location.pathname, 120);
  }

  live.addEventListener("input", search);
  live.addEventListener("submit", search);
  live.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-in-place]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(link.href);
  });
  addEventListener("pointerdown", () => (isPressed = true));
  for (const end of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
    addEventListener(end, () => {
      isPressed = false;
      setTimeout(() => waiting && show(waiting));
    });
  }
  document.addEventListener("visibilitychange", refresh);
  timer = setTimeout(refresh, 1000 * live.dataset.seconds);
}

document.querySelectorAll("#live").forEach(follow);

// A server never learns a link's fragment, but a browser carries the form's over the redirect.
document.getElementById("sign-in")?.setAttribute("action", `/sign-in${location.hash}`);
