// Starts the page: first what works on the document alone, then what needs the per-sample scores.

import { startCompare } from "report/compare";
import { startContents } from "report/contents";
import { startCosts } from "report/costs";
import { startCurves } from "report/curves";
import { readRun } from "report/data";
import { byId } from "report/dom";
import { startExport } from "report/export";
import { startFilters } from "report/filters";
import { startGallery } from "report/gallery";
import { startPictures } from "report/pictures";
import { returnToPlace } from "report/place";
import { startReview } from "report/review";
import { State } from "report/state";
import { startTables } from "report/tables";
import { startThreshold } from "report/threshold";

startTables();
if (byId("samples")) {
  const state = new State(await readRun());
  byId("loading").remove();
  byId("samples").hidden = false;
  startFilters(state);
  startThreshold(state);
  startCosts(state);
  startExport(state);
  startPictures(state);
  startGallery(state);
  startReview(state);
  startCompare(state);
  startCurves(state);
}
startContents();
await returnToPlace();
document.body.dataset.ready = "true";
