// The address after # says what is shown: /run/ID/SEQ, /run/ID/changes, /diff/ID/ID/N, or the list of runs.

export function currentRoute() {
  const [path, query] = location.hash.slice(1).split(/\?(.*)/);
  return { parts: path.split("/").filter(Boolean), query: new URLSearchParams(query) };
}

export function link(...parts) {
  return `#/${parts.filter((part) => part != null).join("/")}`;
}

let pendingAddress;
let addressTimer;

/** Changes the address in place. A held key does so more often than browsers allow, hence the timer. */
export function setAddress(path, options = {}) {
  const query = new URLSearchParams(Object.entries(options).filter(([, value]) => value));
  const address = path + (query.size ? `?${query}` : "");
  // Written again later, the same address could undo a click on a link.
  pendingAddress = address === location.hash ? null : address;
  if (!addressTimer) writeAddress();
}

// A click may leave the page, and Back must find the address as it last was.
for (const name of ["click", "beforeunload"]) addEventListener(name, flushAddress, true);

function flushAddress() {
  clearTimeout(addressTimer);
  writeAddress();
}

/** Keeps an element's scroll position with this entry of the history, for Back and for a reload. */
export function keepScroll(element, signal) {
  element.scrollTop = history.state?.scroll ?? 0;
  let timer;
  const save = () => {
    clearTimeout(timer);
    if (!signal.aborted && element.isConnected) history.replaceState({ scroll: element.scrollTop }, "");
  };
  const soon = () => (clearTimeout(timer), (timer = setTimeout(save, 150)));
  element.addEventListener("scroll", soon, { passive: true, signal });
  for (const name of ["click", "beforeunload"]) addEventListener(name, save, { capture: true, signal });
}

export function forgetAddress() {
  pendingAddress = null;
}

function writeAddress() {
  addressTimer = pendingAddress && setTimeout(writeAddress, 120);
  if (pendingAddress) history.replaceState(history.state, "", pendingAddress);
  pendingAddress = null;
}

/** Keys that act wherever the focus is, unless it is in a field. */
export function onKeys(signal, actions) {
  const press = (event) => {
    const isTyping = event.target.matches?.("input:not([type=checkbox]), select");
    if (event.target.type === "search" && event.key === "Enter") return event.target.blur();
    if (
      isTyping ||
      event.defaultPrevented ||
      event.altKey ||
      event.ctrlKey ||
      event.metaKey ||
      !Object.hasOwn(actions, event.key)
    )
      return;
    event.preventDefault();
    actions[event.key]();
  };
  document.addEventListener("keydown", press, { signal });
}
