// A Mercator map in SVG. It draws from coordinates alone, so it needs no tiles.

import { shape } from "./page.js";

const RADIUS_M = 6371000, RAD = Math.PI / 180;
const MAX_LABELS = 60, LETTER_PX = 8;

const wrap = (deg) => ((deg % 360) + 540) % 360 - 180;
const northing = (lat) => Math.asinh(Math.tan(Math.max(-85, Math.min(85, lat)) * RAD)) / RAD;
const latitude = (y) => Math.atan(Math.sinh(y * RAD)) / RAD;
const roundStep = (x) => [1, 2, 5, 10].map((m) => m * 10 ** Math.floor(Math.log10(x))).find((step) => step >= x);

// With the ellipsoid's two radii at the start, so that a line passes through the fire that was found on it.
export function moved(from, bearingDeg, distanceM) {
  const lat = from.lat_deg * RAD, squash = 1 - 0.00669438 * Math.sin(lat) ** 2;
  const east = distanceM * Math.sin(bearingDeg * RAD) * Math.sqrt(squash) / 6378137;
  const north = distanceM * Math.cos(bearingDeg * RAD) * squash ** 1.5 / 6335439;
  const arc = Math.hypot(east, north), heading = Math.atan2(east, north);
  const sine = Math.sin(lat) * Math.cos(arc) + Math.cos(lat) * Math.sin(arc) * Math.cos(heading);
  const turn = Math.atan2(Math.sin(heading) * Math.sin(arc) * Math.cos(lat), Math.cos(arc) - Math.sin(lat) * sine);
  return { lat_deg: Math.asin(sine) / RAD, lon_deg: from.lon_deg + turn / RAD };
}

export class Chart {
  // The centre and the scale, in degrees of longitude.
  x = 0; y = 0; pxPerDeg = 3;
  isMovedByHand = false;
  lines = []; fires = []; devices = [];

  constructor(svg) {
    this.svg = svg;
    svg.addEventListener("wheel", (event) => {
      event.preventDefault();
      const box = svg.getBoundingClientRect();
      this.zoom(event.deltaY < 0 ? 1.3 : 1 / 1.3, event.clientX - box.x - box.width / 2, event.clientY - box.y - box.height / 2);
    }, { passive: false });
    let last;
    svg.addEventListener("pointerdown", (event) => { last = event; });
    svg.addEventListener("pointermove", (event) => {
      if (!event.buttons || event.pointerId !== last?.pointerId) return;
      this.x -= (event.clientX - last.clientX) / this.pxPerDeg;
      this.y += (event.clientY - last.clientY) / this.pxPerDeg;
      last = event;
      this.zoom(1);
    });
    new ResizeObserver(() => this.draw()).observe(svg);
  }

  zoom(factor, rightPx = 0, downPx = 0) {
    const pxPerDeg = Math.max(2, Math.min(4e5, this.pxPerDeg * factor)), shift = 1 / this.pxPerDeg - 1 / pxPerDeg;
    Object.assign(this, { x: this.x + rightPx * shift, y: this.y - downPx * shift, pxPerDeg, isMovedByHand: true });
    this.draw();
  }

  fit(places) {
    if (places.length) {
      const span = (values) => values.reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);
      const [west, east] = span(places.map((each) => wrap(each.lon_deg - places[0].lon_deg)));
      const [south, north] = span(places.map((each) => northing(each.lat_deg)));
      const fitting = Math.min(this.svg.clientWidth / (east - west + 0.01), this.svg.clientHeight / (north - south + 0.01));
      Object.assign(this, { x: places[0].lon_deg + (west + east) / 2, y: (south + north) / 2, pxPerDeg: Math.max(2, 0.7 * fitting) });
    }
    this.draw();
  }

  pixel({ lat_deg, lon_deg }) {
    const { clientWidth, clientHeight } = this.size;
    return [clientWidth / 2 + wrap(lon_deg - this.x) * this.pxPerDeg, clientHeight / 2 - (northing(lat_deg) - this.y) * this.pxPerDeg];
  }

  path(kind, ...lines) {
    const d = lines.map((line) => "M" + line.map((each) => this.pixel(each).map((v) => v.toFixed(1))).join("L")).join("");
    return shape("path", { class: kind, d });
  }

  pxPerM(latDeg) {
    return this.pxPerDeg / (RADIUS_M * RAD * Math.cos(latDeg * RAD));
  }

  draw() {
    this.size = { clientWidth: this.svg.clientWidth, clientHeight: this.svg.clientHeight };
    this.labels = [];
    const fires = this.fires.map((each) => this.fire(each)).reverse(), devices = this.devices.map((each) => this.device(each));
    this.svg.replaceChildren(this.grid(), this.path("base", ...this.lines), ...devices, ...fires, this.scale());
  }

  // Left out where it would cover another.
  label([x, y], text) {
    const isShown = x > 0 && y > 0 && x < this.size.clientWidth && y < this.size.clientHeight && this.labels.length < MAX_LABELS;
    if (!isShown || this.labels.some(([u, v]) => Math.abs(u - x) < 80 && Math.abs(v - y) < 14)) return "";
    this.labels.push([x, y]);
    const isLeft = x + 11 + LETTER_PX * text.length > this.size.clientWidth;
    return shape("text", { x: x + (isLeft ? -11 : 11), y: y + 4, "text-anchor": isLeft ? "end" : "start" }, text);
  }

  grid() {
    const { clientWidth: width, clientHeight: height } = this.size, group = shape("g", {});
    const step = roundStep(140 / this.pxPerDeg), digits = Math.max(0, Math.ceil(-Math.log10(step) - 1e-9));
    const halfX = Math.min(180, width / 2 / this.pxPerDeg), halfY = height / 2 / this.pxPerDeg;
    for (let lon = Math.ceil((this.x - halfX) / step) * step; lon < this.x + halfX; lon += step) {
      const [x] = this.pixel({ lat_deg: 0, lon_deg: lon });
      group.append(shape("path", { class: "grid", d: `M${x},0V${height}` }), shape("text", { x: x + 3, y: 14 }, `${wrap(lon).toFixed(digits)}°`));
    }
    for (let lat = Math.ceil(latitude(this.y - halfY) / step) * step; lat < latitude(this.y + halfY); lat += step) {
      const [, y] = this.pixel({ lat_deg: lat, lon_deg: 0 });
      group.append(shape("path", { class: "grid", d: `M0,${y}H${width}` }), shape("text", { x: 3, y: y - 3 }, `${lat.toFixed(digits)}°`));
    }
    return group;
  }

  scale() {
    const pxPerM = this.pxPerM(latitude(Math.max(-180, Math.min(180, this.y)))), lengthM = roundStep(70 / pxPerM);
    const x = this.size.clientWidth - 16, y = this.size.clientHeight - 14;
    return shape("g", {}, shape("path", { class: "scale", d: `M${x},${y - 5}v5h${-lengthM * pxPerM}v-5` }),
      shape("text", { x: x - 4, y: y - 6, "text-anchor": "end" }, lengthM < 1000 ? `${lengthM} m` : `${lengthM / 1000} km`));
  }

  device({ position, id, tone }) {
    const [x, y] = this.pixel(position);
    return shape("g", { class: `device ${tone}` }, shape("path", { class: "mark", d: `M${x},${y - 8}l7,13h-14z` }), this.label([x, y], id));
  }

  fire(fire) {
    const group = shape("g", { class: `fire ${fire.tone}` }), isPlaced = fire.lat_deg !== null;
    const circle = (place, kind, r) => {
      const [cx, cy] = this.pixel(place);
      return shape("circle", { class: kind, cx, cy, r });
    };
    for (const { observer, bearing_deg, bearing_error_deg, reach_m: [nearM, farM] } of fire.reports) {
      if (!observer || bearing_deg === null) continue;
      const along = (turnDeg, fromM, toM) => [0, 0.25, 0.5, 0.75, 1].map((t) => moved(observer, bearing_deg + turnDeg, fromM + t * (toM - fromM)));
      const [x, y] = this.pixel(observer), [u, v] = this.pixel(isPlaced ? fire : observer), errorDeg = Math.min(60, bearing_error_deg ?? 0);
      group.append(this.path("bearing", along(0, 0, isPlaced ? Math.hypot(u - x, v - y) / this.pxPerM(fire.lat_deg) : farM)));
      if (!isPlaced) group.append(this.path("region", [...along(-errorDeg, nearM, farM), ...along(errorDeg, farM, nearM)]));
    }
    if (isPlaced) {
      const mark = circle(fire, "mark", 7);
      mark.addEventListener("pointerdown", fire.choose);
      group.append(circle(fire, "region", fire.error_m * this.pxPerM(fire.lat_deg)), mark, this.label(this.pixel(fire), fire.name));
    }
    return group;
  }
}
