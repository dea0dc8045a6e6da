"""Small factories and real servers that the tests share."""

import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import cv2
from paho.mqtt import client as mqtt
from pymavlink.dialects.v20 import common as mavlink

from edge.inference.preprocess import Letterbox
from edge.simulation.broker import free_port

ROOT = Path(__file__).parent.parent
EMBERWATCH = [sys.executable, "-m", "edge"]


def emberwatch(*arguments, command=EMBERWATCH, ok=True, **options):
    result = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
    assert (result.returncode == 0) == ok, result.stderr
    assert "Traceback" not in result.stderr
    return result


def json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def wait_until(condition, timeout_s=60):
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "gave up waiting"
        time.sleep(0.02)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def write_video(path, frames, fps=10):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), fps, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


def network_input(image, long_side_px):
    return Letterbox.fit(image.shape[:2], long_side_px).apply(image)


def heartbeat(kind=mavlink.MAV_TYPE_QUADROTOR, autopilot=mavlink.MAV_AUTOPILOT_PX4):
    return mavlink.MAVLink_heartbeat_message(kind, autopilot, 0, 0, 4, 3)


def position(lat_deg, lon_deg, alt_m=500.0, heading_cdeg=9000, north_m_s=0):
    place = round(lat_deg * 1e7), round(lon_deg * 1e7), round(alt_m * 1e3)
    return mavlink.MAVLink_global_position_int_message(0, *place, 0, north_m_s * 100, 0, 0, heading_cdeg)


def packet(message, system=1, component=1):
    return message.pack(mavlink.MAVLink(None, system, component))


class Mosquitto:
    def __init__(self, folder):
        self.folder, self.port, self.process, self.clients = folder, free_port(), None, []
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def start(self, *settings):
        config = self.folder / "mosquitto.conf"
        lines = [f"listener {self.port} 127.0.0.1", "user root", "persistence true"]
        config.write_text("\n".join([*lines, f"persistence_location {self.folder}/", *settings]) + "\n")
        program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
        self.process = subprocess.Popen([program, "-c", config], stderr=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port))
        return self

    def start_open(self, *settings):
        return self.start("allow_anonymous true", *settings)

    def stop(self):
        for client in self.clients:
            client.disconnect()
            client.loop_stop()
        self.clients = []
        if self.process:
            self.process.terminate()
            self.process.wait()

    def subscribe(self):
        """A list that fills with (topic, payload)."""
        received, subscribed = [], threading.Event()
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.on_message = lambda _client, _data, message: received.append((message.topic, message.payload))
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", 1)
        client.loop_start()
        self.clients.append(client)
        assert subscribed.wait(30)
        return received
