// A <select> whose value is written out in full. A plain one cuts long names until two look alike.
function picker(id, label, onchange) {
  const shown = element("span", {className: "value", ariaHidden: "true"});
  const select = element("select", {id, ariaLabel: label, onchange: () => onchange(select.value)});
  const node = element("label", {className: "picker"}, element("span", {className: "caption"}, label), element("span", {className: "box"}, shown, select));
  let offered;
  return {
    node,
    // Each option is a value and its text.
    set(options, value) {
      if (offered !== (offered = JSON.stringify(options))) fill(select, options.map(([one, text]) => element("option", {value: one}, text)));
      select.value = value;
      select.disabled = options.length < 2;
      node.classList.toggle("fixed", select.disabled);
      shown.textContent = select.selectedOptions[0]?.textContent ?? "none";
    },
  };
}
