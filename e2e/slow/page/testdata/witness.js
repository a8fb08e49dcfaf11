// A witness for the random test. It writes down, at each key and click, which answers a person
// could have meant by it. It goes by geometry and by the text on screen, never by the page's
// own classes, state or hit tests.

window.permits = [];
{
  const timeToRead = 300;
  const firstSeen = new Map();

  const floating = () => [...document.querySelectorAll("header, nav, #toasts, #told")]
    .filter((e) => ["fixed", "sticky"].includes(getComputedStyle(e).position));

  const visible = (e, covers = floating()) => {
    if (!e || document.hidden || document.querySelector("dialog[open]") || !e.checkVisibility({ visibilityProperty: true })) return false;
    const box = e.getBoundingClientRect();
    const [top, bottom, left, right] = [box.top + 4, box.bottom - 4, box.left + 10, box.right - 10];
    return top >= 0 && bottom <= innerHeight && covers.filter((cover) => !cover.contains(e)).map((cover) => cover.getBoundingClientRect())
      .every((over) => over.height === 0 || over.bottom <= top || over.top >= bottom || over.right <= left || over.left >= right);
  };

  const warnings = (row) => row.querySelector(".warnings").textContent;
  const question = (row) => row.querySelector("h3").textContent + warnings(row);
  const wasRead = (row) => performance.now() - firstSeen.get(question(row)) >= timeToRead;
  const scopeIn = (part) => {
    const chosen = part.querySelector("[type=radio]:checked + span, select");
    return visible(chosen) && (chosen.selectedOptions ? chosen.selectedOptions[0]?.text : chosen.textContent);
  };

  (function watch() {
    const covers = floating();
    for (const row of document.querySelectorAll(".prompt")) {
      if (!firstSeen.has(question(row)) && visible(row.querySelector("h3"), covers)) firstSeen.set(question(row), performance.now());
    }
    setTimeout(() => requestAnimationFrame(watch), 50);
  })();

  const permit = (row, allow, scope) => {
    if (!scope) return;
    const wildcard = scope !== "Once" && row.querySelector(".wildcard :checked + span code");
    permits.push(`${allow ? "allow" : "deny"} ${(wildcard || row.querySelector("h3")).textContent} ${scope}`);
  };

  const one = (row, allow) => {
    if (row && visible(row.querySelector("h3")) && (!allow || wasRead(row))) permit(row, allow, scopeIn(row));
  };

  const all = (group, allow) => {
    const rows = group ? group.querySelectorAll(".prompt") : [];
    for (const row of rows) {
      if (wasRead(row) && !(allow && warnings(row))) permit(row, allow, scopeIn(rows.length > 1 ? group.querySelector("header") : row));
    }
  };

  addEventListener("keydown", ({ key, target }) => {
    if (key === "a" || key === "d") one(target.closest(".prompt"), key === "a");
    if (key === "A" || key === "D") all(target.closest(".group"), key === "A");
  }, true);

  addEventListener("click", ({ target }) => {
    if (!target.matches(".group button")) return;
    const allow = target.textContent.startsWith("Allow");
    if (target.closest(".prompt")) one(target.closest(".prompt"), allow);
    else all(target.closest(".group"), allow);
  }, true);
}
true;
