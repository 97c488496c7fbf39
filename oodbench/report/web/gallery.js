// The misses and false alarms at the present threshold.

import { CardList, card, scoreText } from "report/cards";
import { byId } from "report/dom";
import { count } from "report/text";

function aboutPictures(run) {
  const stored = Object.keys(run.pictures).filter((position) => position < run.names.length).length;
  if (!stored) return "This page holds no pictures or texts of the samples.";
  if (stored === run.names.length) return "";
  const held = run.hasImages ? "pictures" : "the content";
  return `This page holds ${held} of ${count(stored)} of the ${count(run.names.length)} samples: the worst mistakes.`;
}

/** A layer's switch is offered only if some picture has that layer. */
function addSwitch(id, className, isPresent) {
  const apply = () => byId("samples").classList.toggle(className, !byId(id).checked);
  byId(id).parentElement.hidden = !isPresent;
  byId(id).addEventListener("change", apply);
  apply();
}

export function startGallery(state) {
  const { run } = state;
  const pictures = Object.values(run.pictures);
  const hasHeat = pictures.some((picture) => Object.keys(picture.heat ?? {}).length);
  const hasMasks = pictures.some((picture) => picture.mask);
  addSwitch("show-heat", "without-heat", hasHeat);
  addSwitch("show-masks", "without-masks", hasMasks);

  const makeCard = (sample) => card(run, sample, state.detector, `score ${scoreText(state, state.detector, sample)}`);
  const missed = new CardList(byId("missed-list"), makeCard);
  const alarms = new CardList(byId("alarm-list"), makeCard);
  const about = aboutPictures(run);
  const show = () => {
    const { cut, tally, detector, scale } = state;
    const lowBad = tally.bad.ascending.slice(0, tally.misses(cut));
    const highGood = tally.good.ascending.slice(tally.good.accepted[cut]);
    const isWorstFirst = byId("gallery-order").value === "worst";
    missed.show("Misses", isWorstFirst ? lowBad : lowBad.reverse());
    alarms.show("False alarms", isWorstFirst ? highGood.reverse() : highGood);
    const threshold = scale.thresholds[cut];
    byId("about-gallery").textContent = `Of ${detector.name}, at the threshold ${threshold}. ${about}`;
  };
  state.onSamples(() => {
    missed.reset();
    alarms.reset();
  });
  state.onThreshold(show);
  byId("gallery-order").addEventListener("change", show);
}
