// Elements are only ever made here, and a string only ever becomes a text node.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (name === "class") element.classList.add(...[value].flat().filter(Boolean));
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** `tag` may end in classes, as `span.badge.bad`. */
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  return build(element, attributes, children);
}

export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) fragment.append(child instanceof Node ? child : visible(String(child)));
  }
  element.replaceChildren(fragment);
  return element;
}

/** Control codes, and the marks that reorder text around them, are spelled out. */
function visible(text) {
  const unsafe = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
  return text.replace(unsafe, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** Calls `draw` when the element scrolls or changes size, at most once a frame. */
export function onViewChange(element, draw) {
  let due = false;
  const soon = () => {
    if (!due) requestAnimationFrame(() => ((due = false), draw()));
    due = true;
  };
  element.addEventListener("scroll", soon, { passive: true });
  new ResizeObserver(soon).observe(element);
}

export function emptyState(title, ...more) {
  return h("div.empty", { role: "status" }, h("h2", null, title), more);
}

export function badge(text, tone, title) {
  return h("span.badge", { class: tone, title }, text);
}

/** A row of buttons of which one is pressed. */
export function switcher(label, choices, current, choose) {
  const buttons = Object.entries(choices).map(([value, text]) => {
    const press = () => {
      for (const other of buttons) other.ariaPressed = other === button;
      choose(value);
    };
    const button = h("button", { "aria-pressed": String(value === current), onclick: press }, text);
    return button;
  });
  return h("div.switcher", { role: "group", "aria-label": label }, buttons);
}
