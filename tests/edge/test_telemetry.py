import math
import os
import socket
import time
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink import mavutil
from pymavlink.dialects.v20 import common as mavlink

from edge.config.schema import Mount
from edge.errors import UserError
from edge.simulation.broker import free_port
from edge.telemetry.bearing import bearing_deg
from edge.telemetry.link import AutopilotLink
from edge.telemetry.tlog import read_tlog
from edge.telemetry.track import Track
from tests.helpers import heartbeat, packet, position, wait_until

GROUND_STATION = packet(heartbeat(mavlink.MAV_TYPE_GCS, mavlink.MAV_AUTOPILOT_INVALID), 255, 190)


def track_of(*timed_messages):
    track = Track()
    for clock_s, message in timed_messages:
        track.add(clock_s, message)
    return track


def fix(fix_type):
    return mavlink.MAVLink_gps_raw_int_message(0, fix_type, 0, 0, 0, 0, 0, 0, 0, 0)


def test_interpolation_crosses_north_and_the_antimeridian():
    track = track_of((0, position(-16, 179.999, 100, 35000)), (1, position(-16.004, -179.997, 104, 3000)))
    pose = track.pose_at(0.75)
    assert (pose.lat_deg, pose.lon_deg, pose.alt_msl_m) == pytest.approx((-16.003, -179.998, 103), abs=1e-7)
    assert (pose.heading_deg, pose.age_s) == pytest.approx((20, 0.25))


def test_the_newest_report_is_carried_on_briefly_and_then_is_stale():
    track = track_of((0, position(47, 8, north_m_s=20)))
    assert (track.pose_at(0.5).lat_deg - 47) * 111_200 == pytest.approx(10, abs=0.1)
    assert track.pose_at(2.5) is None


def test_what_is_unknown_is_none():
    assert track_of((0, position(0, 0))).pose_at(0) is None
    assert track_of((0, position(47, 8, heading_cdeg=65535))).pose_at(0).heading_deg is None
    assert track_of((0, mavlink.MAVLink_system_time_message(2**63, 0))).utc_minus_clock_s is None


def test_positions_sent_after_the_fix_is_lost_are_ignored():
    track = track_of((0, fix(3)), (0, position(47, 8)), (1, fix(1)), (5, position(47, 8)))
    assert track.pose_at(0) is not None
    assert track.pose_at(5) is None


@pytest.mark.parametrize(
    ("pixel_xy", "mount", "attitude", "expected"),
    [
        ((500, 250), Mount(), (90, 0, 0), 90),
        ((1000, 250), Mount(), (350, 0, 0), 35),
        ((500, 250), Mount(yaw_deg=-90, pitch_deg=-30), (45, 0, 0), 315),
        # Looking down: the top of the picture is ahead, and a roll to the right turns the view to the left.
        ((500, 0), Mount(pitch_deg=-90), (30, 0, 0), 30),
        ((500, 250), Mount(pitch_deg=-90), (0, 0, 20), 270),
        ((500, 250), Mount(pitch_deg=-90), (0, 0, 0), None),
    ],
)
def test_bearing(pixel_xy, mount, attitude, expected):
    assert bearing_deg(pixel_xy, (500, 1000), 90, mount, attitude) == pytest.approx(expected)


def tlog_bytes(*timed_packets):
    return b"".join(round((1.7e9 + clock_s) * 1e6).to_bytes(8, "big") + data for clock_s, data in timed_packets)


LOG = tlog_bytes(
    (0, GROUND_STATION),
    (0.1, packet(position(47, 8))),
    (0.2, packet(position(10, 10), system=2)),
    (0.3, packet(position(47.002, 8))),
    (0.9, packet(heartbeat())),
)


def test_a_log_follows_the_autopilot_alone_from_before_its_first_heartbeat(tmp_path):
    (tmp_path / "a.tlog").write_bytes(LOG)
    start_utc_s, track = read_tlog(tmp_path / "a.tlog")
    assert start_utc_s == 1.7e9
    assert track.pose_at(0.2).lat_deg == pytest.approx(47.001)


@given(st.integers(0, len(LOG)), st.integers(0, len(LOG)), st.binary(max_size=30))
def test_a_damaged_log_is_refused_or_gives_only_true_positions(tmp_path_factory, start, end, junk):
    path = tmp_path_factory.getbasetemp() / "damaged.tlog"
    path.write_bytes(LOG[:start] + junk + LOG[end:])
    with suppress(UserError):
        pose = read_tlog(path)[1].pose_at(0.2)
        assert pose is None or 46.999 < pose.lat_deg < 47.003


@pytest.mark.parametrize(
    "name", ["px4_fixedwing_sitl_9s", "arduplane_vtol_sitl", "arducopter45_sitl_60m", "ardusub_hw_mount_status"]
)
def test_real_logs_agree_with_pymavlinks_own_reader(data, name):
    path = data / "telemetry" / f"{name}.tlog"
    start_utc_s, track = read_tlog(path)
    reader = mavutil.mavlink_connection(str(path))
    reports = list(iter(lambda: reader.recv_match(type="GLOBAL_POSITION_INT"), None))
    reader.close()
    for report in reports[-50:]:
        pose = track.pose_at(report._timestamp - start_utc_s)
        assert (pose.lat_deg, pose.lon_deg) == pytest.approx((report.lat / 1e7, report.lon / 1e7), abs=2e-6)


def test_a_real_log_with_no_fix_never_gives_a_position(data):
    _, track = read_tlog(data / "telemetry/arducopter46_hw_gimbal_nofix.tlog")
    assert not any(map(track.pose_at, np.arange(0, 70, 0.5)))


def converse(link, send, receive):
    """Play an autopilot that is system 7, beside a ground station and line noise."""
    parser, heard = mavlink.MAVLink(None), []

    def has_pose_and_requests():
        send(b"\x00noise" + GROUND_STATION + packet(position(1, 1), 255, 190))
        send(packet(heartbeat(), 7) + packet(position(47, 8), 7))
        with suppress(BlockingIOError):
            heard.extend(parser.parse_buffer(receive()) or [])
        return link.pose_at(time.monotonic()) and any(each.get_type() == "COMMAND_LONG" for each in heard)

    wait_until(has_pose_and_requests)
    assert math.isclose(link.pose_at(time.monotonic()).lat_deg, 47)
    assert {each.get_type() for each in heard} <= {"HEARTBEAT", "COMMAND_LONG"}
    assert {each.get_srcComponent() for each in heard} == {191}
    commands = {(each.get_srcSystem(), each.command) for each in heard if each.get_type() == "COMMAND_LONG"}
    assert commands == {(7, mavlink.MAV_CMD_SET_MESSAGE_INTERVAL)}


def test_udp():
    port = free_port(socket.SOCK_DGRAM)
    with AutopilotLink(f"udpin:127.0.0.1:{port}") as link, socket.socket(type=socket.SOCK_DGRAM) as peer:
        peer.setblocking(False)
        converse(link, lambda data: peer.sendto(data, ("127.0.0.1", port)), lambda: peer.recv(4096))


def test_tcp_reconnects():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        with AutopilotLink(f"tcp:127.0.0.1:{server.getsockname()[1]}") as link:
            for _ in range(2):
                with server.accept()[0] as peer:
                    peer.setblocking(False)
                    converse(link, peer.sendall, lambda: peer.recv(4096))


def test_serial():
    ours, theirs = os.openpty()
    with AutopilotLink(f"{os.ttyname(theirs)},115200") as link:
        # Its first heartbeat shows that the port is open and no longer echoes.
        assert os.read(ours, 4096).startswith(b"\xfd")
        os.set_blocking(ours, False)
        converse(link, lambda data: os.write(ours, data), lambda: os.read(ours, 4096))
    os.close(ours)
    os.close(theirs)
