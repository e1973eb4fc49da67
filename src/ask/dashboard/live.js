// Fetches the page again and again, and changes only what differs, so that the focus, a selection
// and what is unfolded all stay.
"use strict";

const PERIOD_MS = 1500;
const PATIENCE_MS = 10000;

function isSame(old, fresh) {
  return old.nodeName === fresh.nodeName && old.id === fresh.id && old.dataset?.key === fresh.dataset?.key;
}

function update(old, fresh) {
  if (!isSame(old, fresh)) {
    old.replaceWith(fresh);
  } else if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (!old.isEqualNode(fresh)) {
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
      else if (name !== "open") old.removeAttribute(name);
    }
    const [olds, news] = [[...old.childNodes], [...fresh.childNodes]];
    news.forEach((child, index) => (index < olds.length ? update(olds[index], child) : old.append(child)));
    olds.slice(news.length).forEach((child) => child.remove());
  }
}

async function refresh() {
  if (!document.hidden) {
    try {
      const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      for (const id of ["state", "warning", "content"]) {
        update(document.getElementById(id), page.getElementById(id));
      }
      document.body.classList.remove("offline");
    } catch {
      document.body.classList.add("offline");
    }
  }
  setTimeout(refresh, PERIOD_MS);
}

setTimeout(refresh, PERIOD_MS / 3);
