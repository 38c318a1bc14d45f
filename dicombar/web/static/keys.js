// The keyboard. An element with `data-keys` is clicked by that key; arrows move between cards.

export const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function handleKey(event) {
  const { key, target } = event;
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("select, input[list], dialog, dialog *")) return;
  if (key in ARROWS) {
    if (target.matches("[type=range]")) return;
    neighbour(target.closest(".card"), ...ARROWS[key])?.querySelector(".open").focus();
  } else if (key === "c") {
    (target.closest(".card") ?? document).querySelector(".compare")?.click();
  } else {
    const bound = [...document.querySelectorAll("[data-keys]")].filter((each) => each.dataset.keys === key);
    if (!bound.length) return;
    bound.forEach((each) => each.click());
  }
  event.preventDefault();
}

function neighbour(card, across, down) {
  const cards = [...document.querySelectorAll(".card")];
  if (!card) return document.querySelector(".card[aria-current]") ?? cards[0];
  if (across) return cards[cards.indexOf(card) + across];
  const from = card.getBoundingClientRect();
  const offsets = cards.map((each) => {
    const { left, top } = each.getBoundingClientRect();
    return { each, ahead: Math.round((top - from.top) * down), aside: Math.abs(left - from.left) };
  });
  return offsets.filter(({ ahead }) => ahead > 0).sort((a, b) => a.ahead - b.ahead || a.aside - b.aside)[0]?.each;
}
