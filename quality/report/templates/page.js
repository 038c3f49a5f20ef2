"use strict";
// Everything is on the page without this script. It only hides, orders and copies what is there.

const collator = new Intl.Collator(undefined, { numeric: true });
const TEXT_KEYS = new Set(["name", "dimension", "status", "scanned"]);
const accentless = new Intl.Collator("en", { sensitivity: "base" });
const PLAIN_LETTERS = ["", ..."ABCDEFGHIJKLMNOPQRSTUVWXYZ", "AE", "OE"];

// Text without its case and accents. The collator knows which marks are accents, and that Ł is an L with one.
function fold(text) {
  const plain = (letter) => PLAIN_LETTERS.find((other) => accentless.compare(letter, other) === 0) ?? letter;
  return text.normalize("NFKD").toLowerCase().toUpperCase().replace(/(?![A-Z])[\p{M}\p{Script=Latin}]/gu, plain);
}

// Orders items by their `data-KEY`. One that lacks it comes last in either direction.
function comparator(key, direction) {
  const sign = direction === "descending" ? -1 : 1;
  return ({ dataset: { [key]: a } }, { dataset: { [key]: b } }) => {
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return sign * (TEXT_KEYS.has(key) ? collator.compare(a, b) : a - b);
  };
}

// A section with `data-list="N"` shows N of its items at first, and has a search box and ways to sort.
// One that holds only a part of its list has `data-beyond`, a sentence that tells a searcher so.
function enhance(section) {
  const holder = section.querySelector("[data-items]");
  const search = section.querySelector("input[type=search]");
  const select = section.querySelector("select");
  const more = section.querySelector(".more");
  const sorters = section.querySelectorAll("[data-sort]");
  const items = [...holder.children];
  const texts = new Map(items.map((item) => [item, fold(item.dataset.text ?? item.textContent)]));
  let limit = Number(section.dataset.list);

  function show() {
    const words = fold(search?.value ?? "").match(/\S+/g) ?? [];
    let found = 0;
    for (const item of holder.children) {
      item.hidden = !words.every((word) => texts.get(item).includes(word));
      item.classList.toggle("later", !item.hidden && ++found > limit);
    }
    const beyond = words.length > 0 ? section.dataset.beyond : undefined;
    const nothing = found === 0 && (beyond ? "Nothing on this page matches." : "Nothing matches.");
    const part = found > limit && `${limit.toLocaleString("en")} of ${found.toLocaleString("en")}`;
    const status = [nothing, beyond, part].filter(Boolean).join(" ");
    more.hidden = status === "";
    more.querySelector("button").hidden = !part;
    more.querySelector("span").textContent = status;
  }

  function sort(key, direction) {
    for (const item of [...items].sort(comparator(key, direction))) holder.append(item);
    show();
  }

  const sortAsSelected = () => sort(select.value, select.selectedOptions[0].dataset.first);
  search?.addEventListener("input", show);
  select?.addEventListener("change", sortAsSelected);
  // After Back, a browser fills in the controls again, and sends them no event.
  addEventListener("pageshow", () => setTimeout(() => (select?.selectedIndex ? sortAsSelected() : show())));
  more.querySelector("button").addEventListener("click", () => {
    limit *= 5;
    show();
  });
  for (const sorter of sorters) {
    sorter.disabled = false;
    sorter.addEventListener("click", () => {
      const flipped = { ascending: "descending", descending: "ascending" }[sorter.parentNode.getAttribute("aria-sort")];
      const direction = flipped ?? sorter.dataset.first;
      for (const other of sorters) other.parentNode.removeAttribute("aria-sort");
      sorter.parentNode.setAttribute("aria-sort", direction);
      sort(sorter.dataset.sort, direction);
    });
  }
  for (const control of [search, select]) control?.removeAttribute("hidden");
  show();
}

// Where the page may not use the clipboard, as over plain HTTP, the text is left selected.
function offerCopy(button) {
  const text = button.previousElementSibling;
  button.hidden = false;
  button.addEventListener("blur", () => (button.textContent = "Copy"));
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected";
    }
  });
}

document.querySelectorAll("[data-list]").forEach(enhance);
document.querySelectorAll(".statement button").forEach(offerCopy);
document.getElementById("unscripted")?.remove();
