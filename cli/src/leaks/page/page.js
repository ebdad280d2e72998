// Zooms a flame graph to the box that was clicked, or out again.
for (const flame of document.querySelectorAll(".flame")) {
  const number = (box, name) => Number(box.style.getPropertyValue(name));
  let zoomed = null;
  flame.addEventListener("click", (event) => {
    const clicked = event.target.closest("button");
    zoomed = clicked === zoomed ? null : clicked;
    const from = zoomed ? number(zoomed, "--left") : 0;
    const span = zoomed ? number(zoomed, "--width") : 1;
    flame.style.setProperty("--from", from);
    flame.style.setProperty("--span", span);
    for (const box of flame.children) {
      const left = number(box, "--left");
      const overlap = Math.min(left + number(box, "--width"), from + span) - Math.max(left, from);
      box.hidden = overlap < 1e-5;
    }
  });
}
