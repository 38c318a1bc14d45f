// Draw a box on a picture, with the pointer or the keyboard. Boxes are fractions of the picture.

import { h } from "./dom.js";
import { ARROWS } from "./keys.js";

const SMALLEST = 5; // screen pixels; less is a click
const STEP = 0.02;

const clamp = (value, least, most) => Math.min(most, Math.max(least, value));

export class BoxTool {
  #element = h("div.box", { hidden: true, tabindex: -1, role: "application", "aria-label": "Box" });
  #settled = null;
  #box = null;

  /** Without `onDrawn`, it only shows a box. */
  constructor(surface, onDrawn) {
    surface.append(this.#element);
    if (!onDrawn) return;
    surface.addEventListener("pointerdown", (event) => this.#drag(surface, event, onDrawn));
    this.#element.addEventListener("keydown", (event) => this.#steer(event, onDrawn));
  }

  show(box) {
    this.#settled = box;
    this.#draw(box);
  }

  /** Begin drawing by keyboard. */
  grab() {
    this.#draw(this.#settled ?? [0.4, 0.4, 0.2, 0.2]);
    this.#element.focus();
  }

  #draw(box) {
    this.#box = box;
    this.#element.hidden = !box;
    if (!box) return;
    const [left, top, width, height] = box.map((each) => `${each * 100}%`);
    Object.assign(this.#element.style, { left, top, width, height });
  }

  #drag(surface, down, onDrawn) {
    if (down.button !== 0) return;
    down.preventDefault();
    const area = surface.getBoundingClientRect();
    const at = (event) => [
      clamp((event.clientX - area.left) / area.width, 0, 1),
      clamp((event.clientY - area.top) / area.height, 0, 1),
    ];
    const spanning = (event) => {
      const [[x0, y0], [x1, y1]] = [at(down), at(event)];
      return [Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)];
    };
    surface.setPointerCapture(down.pointerId);
    surface.onpointermove = (event) => this.#draw(spanning(event));
    surface.onpointerup = surface.onpointercancel = (event) => {
      surface.onpointermove = surface.onpointerup = surface.onpointercancel = null;
      const box = spanning(event);
      const isBox = Math.min(box[2] * area.width, box[3] * area.height) >= SMALLEST;
      if (isBox && event.type === "pointerup") onDrawn(box);
      else this.#draw(this.#settled);
    };
  }

  #steer(event, onDrawn) {
    let [x, y, width, height] = this.#box;
    if (event.key in ARROWS) {
      const [dx, dy] = ARROWS[event.key].map((each) => each * STEP);
      if (event.shiftKey) [width, height] = [clamp(width + dx, STEP, 1 - x), clamp(height + dy, STEP, 1 - y)];
      else [x, y] = [clamp(x + dx, 0, 1 - width), clamp(y + dy, 0, 1 - height)];
      this.#draw([x, y, width, height]);
    } else if (event.key === "Enter" || event.key === "Escape") {
      this.#element.blur();
      if (event.key === "Enter") onDrawn(this.#box);
      else this.#draw(this.#settled);
    } else {
      return;
    }
    event.preventDefault();
  }
}
