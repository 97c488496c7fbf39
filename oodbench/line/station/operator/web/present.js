// The present verdict, or the alarm that stands in its place. A verdict is never shown beside an alarm.

import { find } from "./dom.js";
import { evidenceOf, nameOf } from "./evidence.js";
import { timeOf, withoutErrorNames } from "./text.js";

/** The number of the verdict whose pictures are on the page. */
export let picturedNumber = 0;

export function showAlarm(title, cause) {
  picturedNumber = 0;
  showBanner("alarm", title, "", cause);
  find("#evidence").replaceChildren();
}

export function showPresent({ alarm, present, warnings }) {
  const warning = warnings.map((text) => `⚠ ${text[0].toUpperCase()}${text.slice(1)}`).join("\n");
  Object.assign(find("#warnings"), { textContent: withoutErrorNames(warning), hidden: !warning });
  if (alarm) {
    showAlarm(alarm.title, alarm.cause);
  } else if (!present) {
    picturedNumber = 0;
    showBanner("waiting", "Waiting", "", "No part has come since the server started.");
  } else {
    const when = `${timeOf(present.time)}, ${present.age} ago`;
    showBanner(present.verdict, present.verdict, `${nameOf(present)} · ${when}`, present.error);
    if (present.pictures) find("#evidence").replaceChildren(evidenceOf(present, present.pictures));
    picturedNumber = present.pictures ? present.number : picturedNumber;
  }
}

function showBanner(state, title, part, cause) {
  find("#present").dataset.state = state;
  find("#verdict").textContent = title;
  find("#part").textContent = part;
  find("#cause").textContent = withoutErrorNames(cause);
  find("#evidence").hidden = !part;
  // The banner may be scrolled away or covered by a dialog, so a strip repeats it.
  for (const line of document.querySelectorAll(".live")) {
    line.dataset.state = state;
    line.textContent = `Line now: ${title}`;
  }
}
