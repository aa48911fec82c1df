// The squarified layout of Bruls, Huizing and van Wijk: rows along the shorter side, each as
// long as it keeps its tiles closer to squares.

/** Return a box in whole pixels for each of `weights`, which must be positive. */
function squarify(weights, { x, y, width, height }) {
  const scale = (width * height) / weights.reduce((sum, weight) => sum + weight, 0);
  const areas = weights.map((weight) => weight * scale);
  const boxes = [];
  while (boxes.length < areas.length) {
    const isColumn = width >= height;
    const side = isColumn ? height : width;
    const row = takeNextRow(areas, boxes.length, side);
    const thickness = row.reduce((sum, area) => sum + area, 0) / side;
    let offset = 0;
    for (const area of row) {
      const length = area / thickness;
      boxes.push(
        isColumn
          ? snapToPixels(x, y + offset, thickness, length)
          : snapToPixels(x + offset, y, length, thickness),
      );
      offset += length;
    }
    if (isColumn) [x, width] = [x + thickness, width - thickness];
    else [y, height] = [y + thickness, height - thickness];
  }
  return boxes;
}

function takeNextRow(areas, start, side) {
  let [sum, minimum, maximum, best] = [0, Infinity, 0, Infinity];
  let end = start;
  for (; end < areas.length; end++) {
    sum += areas[end];
    [minimum, maximum] = [Math.min(minimum, areas[end]), Math.max(maximum, areas[end])];
    const square = (sum / side) ** 2;
    const worstRatio = Math.max(maximum / square, square / minimum);
    if (worstRatio > best) break;
    best = worstRatio;
  }
  return areas.slice(start, end);
}

/** Round the edges, not the sizes, so that adjacent boxes have no gaps. */
function snapToPixels(x, y, width, height) {
  const [left, top, right, bottom] = [x, y, x + width, y + height].map(Math.round);
  return { x: left, y: top, width: right - left, height: bottom - top };
}
