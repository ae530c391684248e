import { badge } from "./dom.js";

const COLOURS = 8;
const ORDINALS = new Intl.PluralRules("en", { type: "ordinal" });
const MOMENT = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };

export const number = new Intl.NumberFormat("en").format;
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const colourOf = (lane) => `var(--lane-${lane % COLOURS})`;

export function seconds(value) {
  if (value < 0.9995)
    return `${value && value < 0.01 ? (value * 1000).toFixed(1) : Math.round(value * 1000)} ms`;
  if (value < 59.5) return `${Number(value.toFixed(value < 10 ? 2 : 1))} s`;
  const whole = Math.round(value);
  if (whole < 3600) return `${Math.floor(whole / 60)} min${whole % 60 ? ` ${whole % 60} s` : ""}`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

export function moment(text) {
  const date = new Date(text);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString(undefined, { ...MOMENT, year });
}

export function ordinal(value) {
  const endings = { one: "st", two: "nd", few: "rd", other: "th" };
  return number(value) + endings[ORDINALS.select(value)];
}

export function tokensOf(usage) {
  const among = (...shares) => {
    const listed = shares.filter(([tokens]) => tokens).map(([tokens, what]) => `${number(tokens)} ${what}`);
    return listed.length ? ` (${listed.join(", ")})` : "";
  };
  const cached = among(
    [usage.cache_read_tokens, "cached"],
    [usage.cache_write_tokens, "written to the cache"],
  );
  const thinking = among([usage.thinking_tokens, "thinking"]);
  return `${number(usage.input_tokens)} tokens in${cached}, ${number(usage.output_tokens)} out${thinking}`;
}

export function stateBadge(state) {
  const meanings = {
    recording: ["live", "It is being recorded"],
    cut: ["warn", "Its recorder was killed"],
    incomplete: ["warn", "Some of it could not be recorded"],
    damaged: ["bad", "It cannot be read: try tapeline verify"],
  };
  return meanings[state] && badge(state, ...meanings[state]);
}

/** Indents JSON by its tokens, since parsing it would round long numbers. Other text gives null. */
export function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  let depth = 0;
  const line = () => "\n" + "  ".repeat(Math.min(depth, 40));
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return (depth++, token + line());
    if (token === "}" || token === "]") return (depth--, line() + token);
    return token === "," ? token + line() : token === ":" ? ": " : token.trim();
  });
}
