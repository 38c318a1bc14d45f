// Elements are built from nodes, never from markup, so text from a file stays text.

/** h("a.card", {href}, child, "text"). An absent or false attribute or child is left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export function count(number, noun, plural = `${noun}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
}

export function facts(...parts) {
  return parts.filter(Boolean).join(" · ");
}

export function empty(title, ...advice) {
  return h("div.state", {}, h("h2", {}, title), h("p", {}, advice));
}

export function busy(text) {
  return h("div.state.busy", { role: "status" }, h("p", {}, text));
}

export function failure(title, error) {
  return h("div.state.error", { role: "alert" }, h("h2", {}, title), h("p", {}, error.message));
}

export function unread(failures) {
  if (!failures.length) return null;
  return h("details.note.warning", {},
    h("summary", {}, `${count(failures.length, "file or folder", "files or folders")} could not be read`),
    failures.map((each) => h("p", {}, `${each.path}: ${each.reason}`)));
}
