// Fetches the page again and again, and changes only what differs, so that the focus, a selection
// and what is unfolded all stay.
"use strict";

const PERIOD_MS = 1500;
const PATIENCE_MS = 10000;

// Siblings with one key are matched in their order.
function keyOf(node) {
  return [node.nodeName, node.id, node.dataset?.key, node.getAttribute?.("href")].join(" ");
}

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (!old.isEqualNode(fresh)) {
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
      else if (name !== "open") old.removeAttribute(name);
    }
    updateChildren(old, fresh);
  }
}

function updateChildren(old, fresh) {
  const unmatched = Map.groupBy(old.childNodes, keyOf);
  const children = [...fresh.childNodes].map((child) => {
    const match = unmatched.get(keyOf(child))?.shift();
    if (match) update(match, child);
    return match ?? child;
  });
  [...unmatched.values()].flat().forEach((child) => child.remove());
  let next = old.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else old.insertBefore(child, next);
  }
}

// An element that is moved loses the focus, and a link may have come under another reason.
function refocus(focused) {
  if (document.activeElement === focused) return;
  const twin = focused.isConnected ? focused : [...document.links].find((link) => link.href === focused.href);
  twin?.focus({ preventScroll: true });
}

async function refresh() {
  if (!document.hidden) {
    try {
      const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      const focused = document.activeElement;
      for (const id of ["state", "warning", "content"]) {
        update(document.getElementById(id), page.getElementById(id));
      }
      refocus(focused);
      document.body.classList.remove("offline");
    } catch {
      document.body.classList.add("offline");
    }
  }
  setTimeout(refresh, PERIOD_MS);
}

setTimeout(refresh, PERIOD_MS / 3);
