// Each viewer shows two of its pictures, split where the slider says. The split stays put while they scroll.
for (const viewer of document.querySelectorAll(".viewer")) {
  const [left, right, zoom, slider, view, layers, divider] = [
    ".left", ".right", ".zoom", "input", ".window", ".layers", ".divider",
  ].map((selector) => viewer.querySelector(selector));

  function draw() {
    const factor = Number(zoom.value);
    layers.style.width = `${factor ? factor * viewer.dataset.width : viewer.clientWidth}px`;
    layers.classList.toggle("magnified", layers.clientWidth > viewer.dataset.width);
    const split = view.scrollLeft + slider.value * (view.clientWidth - 1);
    divider.style.left = `${split}px`;
    layers.querySelectorAll("img").forEach((picture, index) => {
      const onLeft = index === left.selectedIndex, onRight = index === right.selectedIndex;
      picture.hidden = !onLeft && !onRight;
      picture.style.zIndex = Number(onRight);
      picture.style.clipPath = onRight && !onLeft ? `inset(0 0 0 ${split}px)` : "";
    });
  }

  function drag(event) {
    if (event.buttons !== 1) return;
    slider.value = (event.clientX - view.getBoundingClientRect().left) / view.clientWidth;
    draw();
  }

  right.selectedIndex = Math.min(1, right.length - 1);
  viewer.addEventListener("input", draw);
  view.addEventListener("scroll", draw);
  layers.addEventListener("pointerdown", drag);
  layers.addEventListener("pointermove", drag);
  new ResizeObserver(draw).observe(viewer); // also when a folded section opens
  draw();
}
