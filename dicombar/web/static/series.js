// One series: every frame of every file, in order.

import { changed, note, searchFrom } from "./address.js";
import { call, describe } from "./api.js";
import { card, generatedTerms, place } from "./cards.js";
import { count, facts, fill, h } from "./dom.js";
import { Viewer } from "./viewer.js";

export async function showSeries(main, { id, at }, signal) {
  const { images } = await call(`series/${encodeURIComponent(id)}`, {}, { signal });
  const frames = images.flatMap((image) =>
    Array.from({ length: image.frames }, (_, n) => ({ ...image, frame: n + 1 })));
  const cards = frames.map((image, n) => {
    const made = card(image, { href: changed({ at: n + 1 }) }, h("p", {}, facts(n + 1, place(image) || image.name)));
    made.addEventListener("click", (event) => {
      event.preventDefault();
      step(n + 1);
    });
    return made;
  });
  const details = h("div.details");
  const find = h("a.button.primary", { "data-keys": "f" }, "Find similar");
  const viewer = new Viewer({ onStep: step, onBox: (box) => (location.hash = searchFrom({ ...shown, box })) });
  let shown;
  let describing;

  async function step(position) {
    shown = frames[position - 1];
    note({ at: position });
    viewer.show(shown, position, frames.length);
    find.href = searchFrom(shown);
    main.querySelector("[aria-current]")?.removeAttribute("aria-current");
    cards[position - 1].setAttribute("aria-current", true);
    cards[position - 1].scrollIntoView({ block: "nearest" });
    fill(details, generatedTerms(shown), h("p.path", {}, shown.path));
    describing?.abort();
    describing = new AbortController();
    // The listing lacks the size that a box needs. The viewer names the cause of a failure.
    const full = await describe(shown.id, describing.signal).catch(() => null);
    if (full) viewer.show(Object.assign(shown, full), position, frames.length);
  }

  fill(main,
    h("section.side.wide", {}, viewer.element,
      h("div.tools", {}, find, viewer.tools, h("span.hint", {}, "Drag on the image to search for a region")),
      details),
    h("section.pane", {},
      h("div.toolbar", {},
        h("h1", {}, facts(images[0].modality, images[0].description) || "Series"),
        h("span.pager", {}, count(frames.length, "image"))),
      h("div.scroll", {}, h("ul.grid.small", {}, cards))));
  await step(at - 1 in frames ? Number(at) : Math.ceil(frames.length / 2));
}
