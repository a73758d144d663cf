// Keeps each element marked data-live current, by fetching its page again every data-every seconds.

import { patch } from "./patch.js";

// However slow an update is, the page and the cluster rest for most of the time.
const REST_PER_WORK = 4;
const LONGEST_REST = 15_000;

const notice = document.getElementById("notice");
const pause = document.getElementById("pause");
const problems = new Map();
let paused = false;

const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

async function fetchPage(address) {
  const response = await fetch(address).catch(() => {
    throw new Error("mapreduce ui does not answer.");
  });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (response.ok) return page;
  throw new Error(page.getElementById("problem")?.textContent ?? response.statusText);
}

async function update(region) {
  try {
    const page = await fetchPage(region.dataset.live || location.href);
    if (paused) return;
    if (!region.dataset.live) document.title = page.title;
    patch(region, page.getElementById(region.id));
    document.dispatchEvent(new Event("updated"));
    problems.delete(region);
  } catch (error) {
    if ("empty" in region.dataset) region.firstElementChild.textContent = error.message;
    else problems.set(region, error.message);
  }
  const [problem] = problems.values();
  const text = problem ? `Out of date: ${problem}` : "";
  if (notice.textContent !== text) notice.textContent = text;
}

async function follow(region) {
  const interval = () => 1000 * region.dataset.every;
  let rest = "empty" in region.dataset ? 0 : interval();
  while (interval()) {
    await sleep(rest);
    const began = performance.now();
    if (!paused && !document.hidden) await update(region);
    const earned = Math.min(LONGEST_REST, REST_PER_WORK * (performance.now() - began));
    rest = Math.max(interval(), earned);
  }
}

pause.addEventListener("click", () => {
  paused = !paused;
  pause.textContent = paused ? "Paused" : "Live";
  pause.classList.toggle("paused", paused);
});

for (const region of document.querySelectorAll("[data-live]:not([data-every='0'])")) {
  pause.hidden = false;
  follow(region);
}
