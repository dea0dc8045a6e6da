"""`run` on a real RTSP stream."""

import json
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from edge.simulation import flight
from edge.simulation.autopilot import SimulatedAutopilot
from edge.simulation.broker import free_port
from tests.helpers import EMBERWATCH, emberwatch, is_listening, wait_until

PASSWORD = "s3cret@/#?% +:"


@contextmanager
def rtsp_camera(port, picture):
    script = Path(__file__).with_name("rtsp_server.py")
    with subprocess.Popen(["/usr/bin/python3", "-I", script, str(port), picture, "admin", PASSWORD]) as server:
        try:
            wait_until(lambda: is_listening(port))
            yield
        finally:
            server.kill()


def test_a_camera_that_starts_late_and_drops_out_is_watched(tmp_path, fire_folder, mosquitto, monkeypatch):
    port, udp_port, received = free_port(), free_port(socket.SOCK_DGRAM), mosquitto.start_open().subscribe()
    monkeypatch.setenv("CAMERA_PASSWORD", PASSWORD)
    config, log = tmp_path / "site.yaml", tmp_path / "log"
    config.write_text(f"""
        device_id: uav-3
        cameras:
          - source: rtsp://127.0.0.1:{port}/stream
            username: admin
            password: ${{CAMERA_PASSWORD}}
        mavlink: {{url: "udpin:127.0.0.1:{udp_port}"}}
        mqtt: {{url: "{mosquitto.url}"}}
    """)
    command = [*EMBERWATCH, "run", "--config", config]
    with SimulatedAutopilot(udp_port), log.open("w") as errors:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True)
        try:
            wait_until(lambda: "gives no video" in log.read_text() and "autopilot found" in log.read_text())
            with rtsp_camera(port, fire_folder / "frame5.jpg"):
                wait_until(lambda: any(topic.endswith("/image") for topic, _ in received))
            wait_until(lambda: log.read_text().count("gives no video") == 2)
            with rtsp_camera(port, fire_folder / "frame5.jpg"):
                wait_until(lambda: log.read_text().count("is back") == 2)
                process.send_signal(signal.SIGTERM)
                printed = process.communicate(timeout=60)[0]
        finally:
            process.kill()
    assert process.returncode == 0
    alert = json.loads(next(payload for topic, payload in received if topic.endswith("/alerts")))
    assert alert == json.loads(printed.splitlines()[0])
    assert (alert["replay"], alert["time_source"]) == (False, "gps")
    assert alert["observer"]["lat_deg"] == pytest.approx(flight.lat_lon_deg(0)[0], abs=1e-6)
    assert "s3cret" not in log.read_text() + printed
    assert (tmp_path / "xdg-state/emberwatch/outbox.sqlite3").exists()


def test_a_wrong_login_typed_by_hand_is_one_line_without_the_password(fire_folder):
    port = free_port()
    with rtsp_camera(port, fire_folder / "frame5.jpg"):
        result = emberwatch("run", f"rtsp://admin:wr0ng@127.0.0.1:{port}/stream", ok=False)
    assert result.stderr.splitlines() == [
        f"emberwatch: no video from camera rtsp://127.0.0.1:{port}: check its address, login and connection"
    ]
