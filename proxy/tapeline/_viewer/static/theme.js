// Light or dark. The choice outlasts a reload, and a new launch too: cookies, unlike storage, ignore the port.

import { isFile } from "./source.js";

const NAME = "tapeline-theme";
const { dataset: theming } = document.documentElement;

export function restoreTheme() {
  try {
    const kept = isFile ? localStorage.getItem(NAME) : document.cookie.match(`${NAME}=(\\w+)`)?.[1];
    if (["light", "dark"].includes(kept)) theming.theme = kept;
  } catch {
    // A CI system may show the page in a sandbox that has no storage.
  }
}

export function switchTheme() {
  const isDark = theming.theme
    ? theming.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  theming.theme = isDark ? "light" : "dark";
  try {
    if (isFile) localStorage.setItem(NAME, theming.theme);
    else document.cookie = `${NAME}=${theming.theme}; path=/; max-age=31536000; samesite=strict`;
  } catch {
    // Likewise.
  }
}
