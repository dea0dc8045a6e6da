"""Which incidents are one fire. In doubt they stay apart: a fire shown twice costs less than a fire hidden. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from edge.fleet.fires import Fire, Incident
from edge.fleet.sightlines import FIRE_SPREAD_M, REACH_SLACK, Sightlines
from edge.geo.earth import MAX_RANGE_M, SIGMAS_95, Fix, to_cartesian
from edge.geo.rotations import wrap_deg
from edge.geo.triangulation import triangulate

MAX_GAP_S = 3600.0
# Past these errors, agreeing says too little.
MAX_FIX_ERROR_M, MAX_BEARING_WIDTH_M, MAX_CROSSING_ERROR_M = 250.0, 500.0, 3000.0
# A bearing that more than this many others cross is left alone: some would meet by chance.
MAX_CROSSINGS = 60
SAME_BEARING_DEG = 1.0


def merge(incidents: Sequence[Incident]) -> list[Fire]:
    """Newest first. Drills and replays never join real alerts."""
    fires: list[Fire] = []
    for is_test in (False, True):
        own = [each for each in incidents if each.is_test == is_test]
        placed = _merge_fixes([each for each in own if each.fix and each.fix.error_m <= MAX_FIX_ERROR_M])
        taken = {each for fire in placed for each in fire.incidents}
        fires += _join_bearings(placed, [each for each in own if each.bearing and each not in taken])
        taken = {each for fire in fires for each in fire.incidents}
        fires += _cross_bearings([each for each in own if each.bearing and each not in taken])
    taken = {each for fire in fires for each in fire.incidents}
    fires += _join_restarts([each for each in incidents if each not in taken])
    return sorted(fires, key=lambda fire: -fire.first.number)


def _join_restarts(incidents: Sequence[Incident]) -> list[Fire]:
    """A tower that restarts reports a fire anew, from the same place and on the same bearing."""
    by_post: dict[object, list[list[Incident]]] = defaultdict(list)
    for incident in incidents:
        groups, bearing = by_post[incident.camera, incident.alert.observer, incident.is_test], incident.bearing
        fitting = [
            each
            for each in groups
            if bearing
            and (last := each[-1].bearing)
            and abs(wrap_deg(bearing.azimuth_deg - last.azimuth_deg)) <= SAME_BEARING_DEG
            if _agrees(incident, each[-1].fix) and _may_join(incident, each)
        ]
        fitting[0].append(incident) if len(fitting) == 1 else groups.append([incident])
    return [Fire(group, group[-1].fix) for groups in by_post.values() for group in groups]


def _may_join(incident: Incident, others: Sequence[Incident]) -> bool:
    """Two incidents that one camera had in sight at once are two fires."""
    is_rival = any(each.camera == incident.camera and incident.gap_s(each) <= 0 for each in others)
    return not is_rival and any(incident.gap_s(each) <= MAX_GAP_S for each in others)


def _agrees(incident: Incident, fix: Fix | None) -> bool:
    return not (incident.fix and fix) or incident.fix.agrees_with(fix, FIRE_SPREAD_M)


def _points(fixes: Sequence[Fix | None]) -> np.ndarray:
    return to_cartesian(*np.reshape([(each.lat_deg, each.lon_deg) for each in fixes if each], (-1, 2)).T)


class _Grid:
    """Finds the items within one cell's width of a point, and some more."""

    def __init__(self, cell_m: float):
        self._cell_m = cell_m
        self._cells: dict[tuple[int, ...], list[int]] = defaultdict(list)

    def add(self, point: np.ndarray, item: int) -> None:
        self._cells[tuple((point // self._cell_m).astype(int).tolist())].append(item)

    def near(self, point: np.ndarray) -> list[int]:
        around = (range(at - 1, at + 2) for at in (point // self._cell_m).astype(int).tolist())
        return [item for cell in product(*around) for item in self._cells.get(cell, ())]

    @classmethod
    def of(cls, points: np.ndarray, cell_m: float) -> "_Grid":
        grid = cls(cell_m)
        for item, point in enumerate(points):
            grid.add(point, item)
        return grid


def _merge_fixes(incidents: Sequence[Incident]) -> list[Fire]:
    """The best fix goes first. Another must agree with all of a group, so that no chain joins two fires."""
    ordered = sorted(incidents, key=lambda each: (each.fix and each.fix.error_m, each.number))
    groups: list[list[Incident]] = []
    grid = _Grid(2 * MAX_FIX_ERROR_M + FIRE_SPREAD_M)
    for incident, point in zip(ordered, _points([each.fix for each in ordered]), strict=True):
        near = (groups[index] for index in grid.near(point))
        fitting = [
            each for each in near if all(_agrees(incident, other.fix) for other in each) and _may_join(incident, each)
        ]
        if len(fitting) == 1:
            fitting[0].append(incident)
        else:
            grid.add(point, len(groups))
            groups.append([incident])
    return [Fire(group, group[0].fix) for group in groups]


def _join_bearings(fires: Sequence[Fire], incidents: Sequence[Incident]) -> list[Fire]:
    """A narrow bearing that points at just one placed fire is of that fire."""
    fixes = [fire.fix for fire in fires if fire.fix]
    groups, points, errors_m = (
        [list(fire.incidents) for fire in fires],
        _points(fixes),
        np.array([each.error_m for each in fixes]),
    )
    lines, grid = Sightlines(incidents), _Grid.of(points, REACH_SLACK * MAX_RANGE_M)
    for line, incident in enumerate(incidents):
        near = np.array(grid.near(lines.starts[line]), int)
        hit = near[np.isfinite(lines.misses(np.array([line]), points[near], errors_m[near])[:, 0])]
        fitting = [index for index in hit if _agrees(incident, fixes[index]) and _may_join(incident, groups[index])]
        if len(fitting) == 1 and lines.widths_m(line, points[fitting[0]]) <= MAX_BEARING_WIDTH_M:
            groups[fitting[0]].append(incident)
    return [Fire(group, fix) for group, fix in zip(groups, fixes, strict=True)]


def _cross_bearings(incidents: Sequence[Incident]) -> list[Fire]:
    """Two towers that see two fires cross in four places, and two are ghosts. Only a crossing with no rival counts."""
    candidates, fires = _candidates(incidents), []
    settled: set[int] = set()
    for size in sorted({len(each) for each in candidates}, reverse=True):
        crossed = (
            (lines, _crossed([incidents[line] for line in sorted(lines)]))
            for lines in candidates
            if len(lines) == size and settled.isdisjoint(lines)
        )
        sound = {lines: fire for lines, fire in crossed if fire}
        claims = Counter(line for lines in sound for line in lines)
        fires += [fire for lines, fire in sound.items() if all(claims[line] == 1 for line in lines)]
        settled |= claims.keys()
    return fires


def _candidates(incidents: Sequence[Incident]) -> set[frozenset[int]]:
    """Each pair that crosses, alone and with the best bearing of every other camera that passes through there."""
    lines, candidates = Sightlines(incidents), set()
    grid = _Grid.of(lines.starts, 2 * REACH_SLACK * MAX_RANGE_M)
    spans_s = np.reshape([(each.first_s, each.last_s) for each in incidents], (-1, 2))
    crossings = []
    for line, incident in enumerate(incidents):
        near = np.array(grid.near(lines.starts[line]), int)
        near = near[
            (spans_s[near, 0] - MAX_GAP_S <= incident.last_s) & (spans_s[near, 1] + MAX_GAP_S >= incident.first_s)
        ]
        others, points = lines.crossings(line, near)
        crossings.append((near, others, points) if len(others) <= MAX_CROSSINGS else None)
    for line, found in enumerate(crossings):
        if found is None:
            continue
        near, others, points = found
        is_wanted = np.array([other > line and crossings[other] is not None for other in others], bool)
        others, points = others[is_wanted], points[is_wanted]
        for other, misses in zip(
            others.tolist(), lines.misses(near, points, lines.widths_m(line, points)), strict=True
        ):
            members = [line, other]
            candidates.add(frozenset(members))
            for third in near[np.argsort(misses)[: np.isfinite(misses).sum()]].tolist():
                if third not in members and _may_join(incidents[third], [incidents[each] for each in members]):
                    members.append(third)
            candidates.add(frozenset(members))
    return candidates


def _crossed(incidents: Sequence[Incident]) -> Fire | None:
    if not all(_may_join(each, [other for other in incidents if other is not each]) for each in incidents):
        return None
    fix = triangulate(
        [replace(each.bearing, position_sigma_m=FIRE_SPREAD_M / SIGMAS_95) for each in incidents if each.bearing]
    )
    if fix is None or fix.error_m > MAX_CROSSING_ERROR_M or not all(_agrees(each, fix) for each in incidents):
        return None
    return Fire(incidents, min([fix, *(each.fix for each in incidents if each.fix)], key=lambda each: each.error_m))
