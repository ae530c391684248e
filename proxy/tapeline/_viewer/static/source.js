// Where answers come from: the server, or the blocks inside an exported file.

const indexElement = document.querySelector("script.index");
const blockElements = document.querySelectorAll("script.block");
const unpacked = new Map();
let fileIndex;

export const isFile = Boolean(indexElement);

export function get(path, signal) {
  return isFile ? fromFile(path) : fromServer(path, signal);
}

export async function fileContents() {
  fileIndex ??= JSON.parse(await unzip(indexElement).then((blob) => blob.text()));
  return fileIndex;
}

/** Calls `work` again and again until the signal. It may return how many milliseconds to pause. */
export async function poll(signal, work) {
  while (!signal.aborted) {
    const started = performance.now();
    const pause = document.hidden ? 500 : await work();
    await new Promise((wake) => setTimeout(wake, pause ?? Math.max(1000, 2 * (performance.now() - started))));
  }
}

async function fromServer(path, signal) {
  const response = await fetch(`api/${path}`, { signal }).catch((error) => {
    throw signal?.aborted
      ? error
      : new Error("The viewer has stopped. Run tapeline ui again, and open its new link.");
  });
  if (response.ok) return response.json();
  const isJson = response.headers.get("content-type") === "application/json";
  throw new Error(isJson ? (await response.json()).error : await response.text());
}

async function fromFile(path) {
  const { spans, blockSize } = await fileContents();
  if (!Object.hasOwn(spans, path)) throw new Error("That is not in this file.");
  const parts = [];
  for (const [start, end] of spans[path]) {
    for (let block = Math.floor(start / blockSize); block * blockSize < end; block++) {
      if (!unpacked.has(block)) unpacked.set(block, unzip(blockElements[block]));
      const offset = block * blockSize;
      parts.push((await unpacked.get(block)).slice(Math.max(start - offset, 0), end - offset));
    }
  }
  return JSON.parse(await new Blob(parts).text());
}

function unzip(element) {
  const bytes = Uint8Array.from(atob(element.textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).blob();
}
