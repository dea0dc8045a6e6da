"""Gathering one camera's findings into incidents. Values and a time go in, and events come out; there is no I/O."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from edge.bundle import Thresholds
from edge.cameras.frame import Frame
from edge.inference.analysis import Finding
from edge.inference.anchors import FIRE
from edge.inference.detections import areas
from edge.profiles import Profile
from edge.telemetry.locator import Capture

# However long the gap before it, one frame moves the evidence only this share of the way to its own score.
MAX_FRAME_WEIGHT = 0.4
MIN_SIGHTINGS = 2
MIN_MISSES_TO_CLOSE = 3
# A candidate is forgotten when its evidence fades below this.
FADED_EVIDENCE = 0.02
# Vetoed smoke that grows to this many times its early area alerts all the same.
OVERRULING_GROWTH = 3.0
# The sightings that set the early area. Area is smoothed over about as many, so that one odd box is not growth.
AREA_SIGHTINGS = 5
# A broker can forget, so an open incident is announced again.
ANNOUNCE_EVERY_S = 300.0


@dataclass(frozen=True)
class Sighting:
    frame: Frame
    capture: Capture
    finding: Finding


@dataclass(frozen=True)
class Event:
    """`number` counts this tracker's incidents from 1."""

    number: int
    revision: int
    state: Literal["open", "update", "closed"]
    sighting: Sighting


@dataclass(eq=False)
class Incident:
    """A candidate until it has a number."""

    region_xyxy: np.ndarray
    last: Sighting
    number: int = 0
    revision: int = 0
    sightings: int = 0
    misses: int = 0
    # Running means of the best score in each frame: of flame, of all that the verifier lets pass, and of anything.
    flame_evidence: float = 0.0
    evidence: float = 0.0
    unverified_evidence: float = 0.0
    early_area_px: float = 0.0
    area_px: float = 0.0
    announced_s: float = 0.0
    announced_flame: bool = False
    announced_position: bool = False
    findings: list[Finding] = field(default_factory=list)


class IncidentTracker:
    def __init__(self, profile: Profile, thresholds: Thresholds):
        self._profile, self._thresholds = profile, thresholds
        self._incidents: list[Incident] = []
        self._opened = 0
        self._previous_s: float | None = None

    def observe(self, frame: Frame, capture: Capture, findings: Sequence[Finding]) -> list[Event]:
        elapsed_s = 0.0 if self._previous_s is None else frame.clock_s - self._previous_s
        self._previous_s = frame.clock_s
        weight = min(1 - math.exp(-elapsed_s / self._profile.evidence_time_s), MAX_FRAME_WEIGHT)
        self._associate(frame, capture, findings)
        events = []
        for incident in list(self._incidents):
            self._weigh(incident, weight)
            if incident.findings:
                incident.last = Sighting(frame, capture, self._representative(incident))
            if state := self._next_state(incident, frame.clock_s):
                events.append(self._announce(incident, state))
            faded = not incident.number and incident.misses and incident.unverified_evidence < FADED_EVIDENCE
            if faded or state == "closed":
                self._incidents.remove(incident)
        return events

    def _associate(self, frame: Frame, capture: Capture, findings: Sequence[Finding]) -> None:
        """Give each finding to the incidents near it, whatever its label: flame and its smoke are one fire."""
        reach_px = self._profile.reach * max(frame.image_bgr.shape[:2])
        for incident in self._incidents:
            incident.findings = []
        for finding in findings:
            near = [other for other in self._incidents if _gap_px(other.region_xyxy, finding.box_xyxy) <= reach_px]
            if not near:
                near = [Incident(finding.box_xyxy, Sighting(frame, capture, finding))]
                self._incidents += near
            # Open incidents all keep their ids. Candidates that the finding bridges join the strongest of them.
            owners = [other for other in near if other.number] or [max(near, key=lambda other: other.evidence)]
            for other in near:
                if other in owners:
                    other.findings.append(finding)
                else:
                    owners[0].findings += other.findings
                    self._incidents.remove(other)

    def _weigh(self, incident: Incident, weight: float) -> None:
        def moved(evidence: float, findings: Sequence[Finding]) -> float:
            return evidence + weight * (max((finding.score for finding in findings), default=0.0) - evidence)

        findings = incident.findings
        incident.flame_evidence = moved(incident.flame_evidence, [each for each in findings if each.label == FIRE])
        incident.evidence = moved(incident.evidence, [each for each in findings if self._passes(each)])
        incident.unverified_evidence = moved(incident.unverified_evidence, findings)
        if not findings:
            incident.misses += 1
            return
        incident.sightings, incident.misses = incident.sightings + 1, 0
        seen_xyxy = _hull([finding.box_xyxy for finding in findings])
        # The region grows at once and shrinks slowly, so that a flickering part stays in its incident.
        incident.region_xyxy = _hull([seen_xyxy, incident.region_xyxy + weight * (seen_xyxy - incident.region_xyxy)])
        incident.area_px += max(weight, 1 / incident.sightings) * (float(areas(seen_xyxy)) - incident.area_px)
        if incident.sightings <= AREA_SIGHTINGS:
            incident.early_area_px += (float(areas(seen_xyxy)) - incident.early_area_px) / incident.sightings

    def _passes(self, finding: Finding) -> bool:
        return finding.verdict is None or finding.verdict.smoke_probability >= self._thresholds.min_smoke_probability

    def _has_flame(self, incident: Incident) -> bool:
        return incident.flame_evidence >= self._thresholds.alert_evidence

    def _representative(self, incident: Incident) -> Finding:
        flame = self._has_flame(incident)
        return max(incident.findings, key=lambda each: (flame and each.label == FIRE, self._passes(each), each.score))

    def _next_state(self, incident: Incident, clock_s: float) -> Literal["open", "update", "closed"] | None:
        if incident.misses:
            gone = clock_s - incident.last.frame.clock_s >= self._profile.close_after_s
            return "closed" if incident.number and gone and incident.misses >= MIN_MISSES_TO_CLOSE else None
        if not incident.number:
            grown = incident.area_px >= OVERRULING_GROWTH * incident.early_area_px
            evidence = incident.unverified_evidence if grown else incident.evidence
            return (
                "open" if evidence >= self._thresholds.alert_evidence and incident.sightings >= MIN_SIGHTINGS else None
            )
        flame = self._has_flame(incident) and incident.last.finding.label == FIRE and not incident.announced_flame
        position = incident.last.capture.pose is not None and not incident.announced_position
        return "update" if flame or position or clock_s - incident.announced_s >= ANNOUNCE_EVERY_S else None

    def _announce(self, incident: Incident, state: Literal["open", "update", "closed"]) -> Event:
        if state == "open":
            self._opened += 1
            incident.number = self._opened
        incident.revision += 1
        incident.announced_s = incident.last.frame.clock_s
        incident.announced_flame |= incident.last.finding.label == FIRE
        incident.announced_position = incident.last.capture.pose is not None
        return Event(incident.number, incident.revision, state, incident.last)


def _gap_px(first_xyxy: np.ndarray, second_xyxy: np.ndarray) -> float:
    (left_a, top_a, right_a, bottom_a), (left_b, top_b, right_b, bottom_b) = first_xyxy.tolist(), second_xyxy.tolist()
    return max(left_a - right_b, left_b - right_a, top_a - bottom_b, top_b - bottom_a)


def _hull(boxes_xyxy: Sequence[np.ndarray]) -> np.ndarray:
    boxes = np.array(boxes_xyxy)
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
