// Cards of rejects, on which the operator marks them, and the closer look at one.

import { copyOf, find } from "./dom.js";
import { evidenceOf, nameOf } from "./evidence.js";
import { askOperator } from "./question.js";
import { act, request } from "./server.js";
import { significant, timeOf } from "./text.js";

const PAGE = 12; // rejects
const MOST_REJECTS = 1000; // MOST_FILES of rejects.py; the server refuses to list more
const CARD_SIDE = 320; // pixels
const CLOSER_SIDE = 1200;
const HOLD_MS = 3000; // after a touch, the cards stay in their places for so long
const SETTLE_MS = 600; // a card that has just moved takes no mark, since the finger was aimed at another

/** How many rejects the page asks for. */
export let rejectCount = PAGE;
let heldUntil = 0;
let movedAt = 0;
let pictureQueue = Promise.resolve(); // one at a time, so that they leave the browser a connection for the state

export function setUpRejects() {
  find("#older").onclick = () => {
    rejectCount = Math.min(rejectCount + PAGE, MOST_REJECTS);
  };
  for (const event of ["pointerdown", "pointermove"]) {
    find("#rejects").addEventListener(event, () => {
      heldUntil = performance.now() + HOLD_MS;
    });
  }
}

export function showRejects({ rejects, has_older_rejects, kept_mb }) {
  const list = find("#rejects");
  find("#kept").textContent = kept_mb
    ? `Up to ${significant(kept_mb)} MB of pictures are kept`
    : "No pictures are kept";
  find("#older").hidden = !has_older_rejects;
  const cards = new Map([...list.children].map((card) => [card.dataset.key, card]));
  const listedKeys = rejects.map(keyOf);
  const isHeld = performance.now() < heldUntil;
  if (!isHeld && String(listedKeys) !== String([...cards.keys()])) {
    if (cards.size && !cards.has(listedKeys[0])) movedAt = performance.now();
    list.replaceChildren(...rejects.map((reject) => cards.get(keyOf(reject)) ?? markableCard(reject)));
  }
  for (const reject of rejects) {
    const card = cards.get(keyOf(reject));
    if (card) showMark(card, reject);
  }
}

/** The number alone is another part's once the server has been started with another log. */
function keyOf({ number, time }) {
  return `${number} ${time}`;
}

/** Returns a reject's picture and name with a note, and without the buttons for marks. */
export function plainCard(reject, note) {
  const card = newCard(reject);
  find(".buttons", card).remove();
  find(".note", card).textContent = note;
  return card;
}

/** Returns a card with the buttons for marks. Pressing the one that is down takes the mark back. */
export function markableCard(reject, note = "") {
  const card = newCard(reject);
  card.dataset.note = note;
  for (const button of card.querySelectorAll("[data-mark]")) {
    button.onclick = async () => {
      if (card.parentNode.id === "rejects" && performance.now() < movedAt + SETTLE_MS) return;
      const mark = button.ariaPressed === "true" ? null : button.dataset.mark;
      const isRecorded = await act(mark ? "PUT" : "DELETE", `rejects/${reject.number}/${mark ?? "mark"}`);
      if (isRecorded) pressButton(card, mark); // a held card may be too old for any state to show it
    };
  }
  showMark(card, reject);
  return card;
}

function newCard(reject) {
  const card = copyOf("#card-template").firstElementChild;
  card.dataset.key = keyOf(reject);
  Object.assign(find(".name", card), { textContent: nameOf(reject), title: reject.id });
  find(".look", card).onclick = () => lookCloser(reject);
  loadPicture(card, reject);
  return card;
}

function loadPicture(card, reject) {
  pictureQueue = pictureQueue.then(async () => {
    if (!card.isConnected) return;
    try {
      const { part } = await request("GET", `rejects/${reject.number}?side=${CARD_SIDE}`, AbortSignal.timeout(10_000));
      if (part) Object.assign(find("img", card), { src: part, hidden: false });
    } catch {
      setTimeout(loadPicture, 2000, card, reject);
    }
  });
}

/** Shows the button of this mark as down, and any other as up. */
function pressButton(card, mark) {
  for (const button of card.querySelectorAll("[data-mark]")) {
    button.ariaPressed = String(button.dataset.mark === mark);
  }
}

function showMark(card, reject) {
  pressButton(card, reject.mark);
  const facts = `${timeOf(reject.time)} · ${reject.verdict} · ${significant(reject.score)}`;
  const learnt = reject.mark === "right" ? "Learnt as good: undo that update" : "Learnt as good";
  find(".note", card).textContent = card.dataset.note || (reject.is_learnt ? learnt : facts);
}

async function lookCloser(reject) {
  const path = `rejects/${reject.number}?side=${CLOSER_SIDE}&similar=true`;
  const pictures = await request("GET", path).catch(() => ({}));
  if (!pictures.part) {
    await askOperator("Its picture cannot be shown.");
    return;
  }
  find("#closer h2").textContent = `${nameOf(reject)} · ${timeOf(reject.time)}`;
  find("#closer .body").replaceChildren(evidenceOf(reject, pictures));
  find("#closer").showModal();
}
