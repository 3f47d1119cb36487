// A line over a filled area, as SVG.

const WIDTH = 260, HEIGHT = 104, LEFT = 28, BOTTOM = 16, TOP = 5;

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// `points` are [x, y] in the order of x. The y axis runs from 0 to `top`; `ends` name the x axis's ends.
export function lineChart(points, { top, ends, title }) {
  const chart = svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title });
  const y = (value) => TOP + (HEIGHT - BOTTOM - TOP) * (1 - value / top);
  for (const value of [0, top / 2, top]) {
    const name = value.toLocaleString("en", { notation: "compact" });
    chart.append(
      svg("line", { class: "grid", x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
      svg("text", { x: LEFT - 5, y: y(value) + 3, "text-anchor": "end" }, name),
    );
  }
  if (!points.length) return chart;
  const first = points[0][0], last = points.at(-1)[0];
  const x = (value) => (last > first ? LEFT + ((WIDTH - LEFT) * (value - first)) / (last - first) : WIDTH);
  const line = points.map(([across, up]) => `${x(across)},${y(up)}`).join(" ");
  chart.append(
    svg("polygon", { class: "area", points: `${x(first)},${y(0)} ${line} ${WIDTH},${y(0)}` }),
    svg("polyline", { class: "line", points: line }),
    svg("circle", { cx: WIDTH, cy: y(points.at(-1)[1]), r: 3 }),
    svg("text", { x: LEFT, y: HEIGHT - 2 }, last > first ? ends[0] : ""),
    svg("text", { x: WIDTH, y: HEIGHT - 2, "text-anchor": "end" }, ends[1]),
  );
  return chart;
}
