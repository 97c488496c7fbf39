// Asks the server for its state over and over, and raises the alarm when no fresh answer comes.

import { find } from "./dom.js";
import { picturedNumber, showAlarm, showPresent } from "./present.js";
import { rejectCount, setUpRejects, showRejects } from "./rejects.js";
import { askForToken, Refusal, request, takeTokenFromAddress } from "./server.js";
import { showCounts, showTrend } from "./shift.js";
import { setUpUpdate, showUpdate } from "./update.js";

const PAUSE_MS = 250; // between an answer and the next request
const STALE_MS = 3000; // what is on the page may have been asked for so long ago

let askedAt = 0; // for what is on the page. By the wall clock, which goes on while the computer sleeps
let failure = null;

async function refresh() {
  const start = Date.now();
  try {
    const path = `state?seen=${picturedNumber}&count=${rejectCount}`;
    const state = await request("GET", path, AbortSignal.timeout(STALE_MS));
    showPresent(state);
    showCounts(state.shift);
    showTrend(state.trend);
    showRejects(state);
    showUpdate(state);
    askedAt = start;
    failure = null;
  } catch (error) {
    failure = error;
  }
  checkFreshness();
  if (failure?.status === 401) await askForToken("This server needs its token.");
  setTimeout(refresh, PAUSE_MS);
}

function checkFreshness() {
  const isStale = Boolean(failure) || Math.abs(Date.now() - askedAt) > STALE_MS;
  document.body.classList.toggle("stale", isStale);
  if (!isStale) return;
  if (failure?.status === 401) showAlarm("Locked", "Enter the server's token.");
  else showAlarm("No connection", failure instanceof Refusal ? failure.message : "The server does not answer.");
}

takeTokenFromAddress();
addEventListener("hashchange", takeTokenFromAddress);
for (const dialog of document.querySelectorAll("dialog")) find(".close", dialog).onclick = () => dialog.close();
const strip = new IntersectionObserver(
  (changes) => {
    find("#strip").hidden = changes.at(-1).intersectionRatio >= 0.75;
  },
  { threshold: 0.75 },
);
strip.observe(find("#banner h1"));
setUpRejects();
setUpUpdate();
setInterval(checkFreshness, PAUSE_MS);
document.addEventListener("visibilitychange", checkFreshness);
refresh();
