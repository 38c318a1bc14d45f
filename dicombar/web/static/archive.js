// Every series, a page at a time.

import { link, searchFrom } from "./address.js";
import { call } from "./api.js";
import { card, patient } from "./cards.js";
import { modalityField, pager, termFilters } from "./controls.js";
import { count, empty, facts, fill, h } from "./dom.js";

const PAGE = 120;

export async function showArchive(main, parameters, signal) {
  const { total, series } = await call("series", { ...parameters, count: PAGE }, { signal });
  fill(main, h("section.pane", {},
    h("div.toolbar", {}, modalityField(), termFilters(), pager(total, PAGE, "series", "series")),
    h("div.scroll", {}, series.length ? h("ul.grid", {}, series.map(seriesCard)) : nothing(parameters))));
}

function seriesCard({ id, images, sample }) {
  const href = images > 1 ? link("series", { id }) : searchFrom({ id: sample.id });
  const folder = `${sample.path.split(/[\\/]/).slice(-3, -1).join("/")}/`;
  const isOneFile = images === sample.frames;
  return card(sample, { href },
    images > 1 && h("span.badge", {}, count(images, "image")),
    h("p.name", {}, sample.description ?? sample.name),
    h("p", {}, facts(sample.modality, sample.description && isOneFile ? sample.name : folder)),
    patient(sample));
}

function nothing({ modality, keyword, concept, start }) {
  if (modality || keyword.length || concept.length || start) {
    return empty("No series fits", h("a", { href: link("archive") }, "Show all"));
  }
  return empty("Nothing is indexed yet",
    "Run ", h("code", {}, "dicombar index FOLDER"), ", then load this page again.");
}
