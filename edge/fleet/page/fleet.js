import { Chart, moved } from "./map.js";
import { byId, element, fill, line, poll, request, when } from "./page.js";

const MAX_LISTED = 1000;
const chart = new Chart(byId("map"));
let state = { fires: [], devices: [], problems: [] }, chosenId;

const fireName = (fire) => `${fire.test ? "TEST " : ""}${fire.label === "fire" ? "Fire" : "Smoke"} ${fire.id.split("-").pop()}`;
const fireTone = (fire) => `${fire.test ? "test" : fire.in_sight ? "live" : "past"}${fire.id === chosenId ? " chosen" : ""}`;
const isWell = (device) => device.state === "online" && !device.problems.length;
const deviceTone = (device) => (isWell(device) ? "good" : "bad");

function placesOf(fire) {
  const ends = fire.lat_deg !== null ? [0, 90, 180, 270].map((deg) => moved(fire, deg, fire.error_m))
    : fire.reports.filter((each) => each.observer && each.bearing_deg !== null)
      .map((each) => moved(each.observer, each.bearing_deg, Math.min(each.reach_m[1], each.reach_m[0] + 10000)));
  return [...ends, ...fire.reports.map((each) => each.observer).filter(Boolean)];
}

function showOnMap(places) {
  chart.isMovedByHand = true;
  chart.fit(places);
}

function choose(fire) {
  chosenId = fire.id;
  render();
  document.querySelector("li.chosen")?.scrollIntoView({ block: "nearest" });
}

function fireItem(fire, isOpen) {
  const onclick = () => { choose(fire); showOnMap(placesOf(fire)); };
  const details = fire.reports.flatMap((each) => [
    line(`${each.device_id}, camera ${each.camera_id}: ${each.label}, score ${each.confidence.toFixed(2)}`, "minor"),
    each.picture ? element("a", { href: each.picture, target: "_blank" }, element("img", { src: each.picture, alt: `The view from ${each.device_id}` })) : "",
  ]);
  return element("li", { className: fireTone(fire) },
    element("button", { onclick }, `${fireName(fire)}${fire.in_sight ? "" : ", out of sight"}`),
    line(fire.whereabouts), line(`${fire.devices}; last seen ${when(fire.last_seen)}`, "minor"), ...(isOpen ? details : []));
}

function deviceItem(device) {
  const cameras = Object.entries(device.cameras).map(([name, each]) => `${name}: ${each.state}`);
  const facts = device.state === "online" ? [...cameras, device.backend] : [`last heard ${when(device.heard_at)}`];
  const onclick = () => showOnMap([device.position].filter(Boolean));
  return element("li", { className: deviceTone(device) }, element("button", { onclick }, `${device.id}: ${device.state}`),
    ...device.problems.map((text) => line(text)), line(facts.filter(Boolean).join("; "), "minor"));
}

function render() {
  const fires = [...state.fires].sort((a, b) => a.test - b.test || b.in_sight - a.in_sight);
  const devices = [...state.devices].sort((a, b) => isWell(a) - isWell(b));
  const openId = fires.some((each) => each.id === chosenId) ? chosenId : fires[0]?.id;
  fill(byId("fires"), fires.slice(0, MAX_LISTED).map((each) => [each, each.id === openId, each.id === chosenId]), fireItem);
  fill(byId("devices"), devices.map((each) => [{ ...each, heard_at: each.state === "online" ? null : each.heard_at }]), deviceItem);
  const live = fires.filter((each) => each.in_sight && !each.test).length, well = devices.filter(isWell).length;
  byId("counts").textContent = `In sight: ${live} · Devices well: ${well} of ${devices.length}`
    + (state.malformed ? ` · Malformed messages: ${state.malformed}` : "");
  document.title = `${live ? `(${live}) ` : ""}emberwatch fleet`;
  chart.fires = fires.map((each) => ({ ...each, name: fireName(each), tone: fireTone(each), choose: () => choose(each) }));
  chart.devices = devices.filter((each) => each.position).map((each) => ({ ...each, tone: deviceTone(each) }));
  chart.fit(chart.isMovedByHand ? [] : [...fires.flatMap(placesOf), ...chart.devices.map((each) => each.position)]);
}

byId("in").onclick = () => chart.zoom(2);
byId("out").onclick = () => chart.zoom(0.5);
byId("all").onclick = () => { chart.isMovedByHand = false; render(); };
poll((news) => {
  state = news;
  render();
  return state.problems;
});
chart.lines = (await request("basemap.json")).map((each) => each.map(([lon_deg, lat_deg]) => ({ lat_deg, lon_deg })));
