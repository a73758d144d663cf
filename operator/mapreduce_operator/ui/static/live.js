// Keeps each element marked data-live current, by fetching its page again every data-every seconds.

import { patch } from "./patch.js";

// However slow an update is, the page and the cluster rest for most of the time.
const REST_PER_WORK = 4;
const LONGEST_REST = 15_000;
const LONGEST_WAIT = 10_000;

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

function showState() {
  const [problem] = problems.values();
  const text = problem ? `Out of date: ${problem}` : "";
  if (notice.textContent !== text) notice.textContent = text;
  const behind = Boolean(problem || document.querySelector("[data-not-live]"));
  pause.textContent = paused ? "Paused" : behind ? "Not live" : "Live";
  pause.className = paused ? "paused" : behind ? "behind" : "";
}

function report(region, problem) {
  if ("empty" in region.dataset) region.firstElementChild.textContent = problem;
  else problems.set(region, problem);
  showState();
}

async function update(region) {
  const waiting = setTimeout(report, LONGEST_WAIT, region, "No answer has come yet.");
  try {
    const page = await fetchPage(region.dataset.live || location.href);
    if (paused) return;
    if (!region.dataset.live) document.title = page.title;
    patch(region, page.getElementById(region.id));
    document.dispatchEvent(new Event("updated"));
    problems.delete(region);
    showState();
  } catch (error) {
    report(region, error.message);
  } finally {
    clearTimeout(waiting);
  }
}

async function follow(region) {
  const interval = () => 1000 * region.dataset.every;
  let rest = "empty" in region.dataset ? 0 : interval();
  for (;;) {
    await sleep(rest);
    const began = performance.now();
    if (!paused && !document.hidden) await update(region);
    const earned = Math.min(LONGEST_REST, REST_PER_WORK * (performance.now() - began));
    rest = Math.max(interval(), earned);
  }
}

pause.addEventListener("click", () => {
  paused = !paused;
  showState();
});

for (const region of document.querySelectorAll("[data-live]")) {
  pause.hidden = false;
  follow(region);
}
showState();
