// The second tap of a double tap must not land on whatever the first one has brought up.
const MILLISECONDS = 600;
let last = null;
addEventListener("pointerup", ({clientX, clientY, timeStamp}) => { last = {clientX, clientY, timeStamp}; }, true);

export function shieldLastTap() {
  const left = last ? last.timeStamp + MILLISECONDS - performance.now() : 0;
  if (left <= 0) return;
  const shield = Object.assign(document.createElement("div"), {className: "shield"});
  Object.assign(shield.style, {left: `${last.clientX}px`, top: `${last.clientY}px`});
  document.body.append(shield);
  setTimeout(() => shield.remove(), left);
}
