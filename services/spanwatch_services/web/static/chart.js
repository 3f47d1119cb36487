// Small charts, as SVG. The y axis runs from 0 to `top`, and `ends` name the ends of the x axis.

const WIDTH = 260, HEIGHT = 104, LEFT = 28, BOTTOM = 16, TOP = 5;

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function axes(first, last, { top, ends, title }) {
  const chart = svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title });
  const x = (value) => (last > first ? LEFT + ((WIDTH - LEFT) * (value - first)) / (last - first) : WIDTH);
  const y = (value) => TOP + (HEIGHT - BOTTOM - TOP) * (1 - value / top);
  for (const value of [0, top / 2, top]) {
    const name = value.toLocaleString("en", { notation: "compact" });
    chart.append(
      svg("line", { class: "grid", x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
      svg("text", { x: LEFT - 5, y: y(value) + 3, "text-anchor": "end" }, name),
    );
  }
  if (last > first) {
    chart.append(
      svg("text", { x: LEFT, y: HEIGHT - 2 }, ends[0]),
      svg("text", { x: WIDTH, y: HEIGHT - 2, "text-anchor": "end" }, ends[1]),
    );
  }
  return { chart, x, y };
}

// `points` are [x, y], in the order of x.
export function lineChart(points, options) {
  const first = points[0]?.[0], last = points.at(-1)?.[0];
  const { chart, x, y } = axes(first, last, options);
  if (!points.length) return chart;
  const line = points.map(([across, up]) => `${x(across)},${y(up)}`).join(" ");
  chart.append(
    svg("polygon", { class: "area", points: `${x(first)},${y(0)} ${line} ${WIDTH},${y(0)}` }),
    svg("polyline", { class: "line", points: line }),
    svg("circle", { cx: WIDTH, cy: y(points.at(-1)[1]), r: 3 }),
  );
  return chart;
}

// `bars` are [from, to, value, expected]. A line across each bar shows what was expected.
export function barChart(bars, first, last, options) {
  const half = Math.max(1, ...bars.flatMap((bar) => bar.slice(2))) / 2;
  const step = 10 ** Math.max(0, Math.floor(Math.log10(half)));
  const { chart, x, y } = axes(first, last, { top: 2 * step * Math.ceil(half / step), ...options });
  for (const [from, to, value, expected] of bars) {
    const width = Math.max(0.85 * (x(to) - x(from)), 0.5);
    chart.append(
      svg("rect", { x: x(from), y: y(value), width, height: y(0) - y(value) }),
      svg("line", { class: "expected", x1: x(from), x2: x(to), y1: y(expected), y2: y(expected) }),
    );
  }
  return chart;
}
