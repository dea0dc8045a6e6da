"""The package as users install it: outside the checkout, and with no torch."""

import ast
import json
import shutil
import subprocess
import sys
from datetime import datetime

import cv2
import numpy as np
import pytest
from pymavlink import mavutil

from tests.helpers import ROOT, emberwatch, json_lines, wait_until

MAY_IMPORT = {
    "edge": set(),
    "calibration": {"edge"},
    "training": {"edge"},
    "firmware_configs": {"edge"},
    "convert": {"edge", "calibration", "training"},
    "benchmarks": {"edge", "calibration", "training", "convert"},
}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_packages_import_only_the_siblings_that_they_may(package):
    imported = set()
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
                imported |= {name.split(".")[0] for name in names}
    assert (imported & MAY_IMPORT.keys()) - {package} <= MAY_IMPORT[package]
    assert package not in ("edge", "calibration") or "torch" not in imported


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory):
    """The command, in a new environment."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT], check=True)
        (source,) = folder.glob("*.whl")
    else:
        source = f"git+{ROOT.as_uri()}"
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([folder / "venv/bin/pip", "install", "--quiet", "--no-compile", source], check=True)
    assert subprocess.run([folder / "venv/bin/python", "-c", "import torch"], capture_output=True).returncode
    yield [folder / "venv/bin/emberwatch"]
    shutil.rmtree(folder)


def test_real_video_reaches_mosquitto_with_the_logs_position(installed, data, mosquitto, tmp_path):
    received = mosquitto.start_open().subscribe()
    video, tlog = data / "video/visifire/forest1.avi", data / "telemetry/px4_fixedwing_sitl_9s.tlog"
    result = emberwatch("run", video, "--mavlink", tlog, "--mqtt", mosquitto.url, command=installed, cwd=tmp_path)
    alert = json_lines(result)[0]
    topic = f"emberwatch/{alert['device_id']}/alerts"
    jpeg = wait_until(lambda: dict(received).get(f"{topic}/{alert['incident_id']}/image"))
    assert (received[0][0], json.loads(received[0][1])) == (topic, alert)
    assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).shape == (256, 400, 3)

    reader = mavutil.mavlink_connection(str(tlog))
    captured_s = reader.recv_msg()._timestamp + alert["frame"] / 15
    reports = list(iter(lambda: reader.recv_match(type="GLOBAL_POSITION_INT"), None))
    reader.close()
    stamp = datetime.fromisoformat(alert["captured_at"].replace("Z", "+00:00"))
    assert stamp.timestamp() == pytest.approx(captured_s, abs=0.001)
    fields = {"lat_deg": ("lat", 1e7), "lon_deg": ("lon", 1e7), "alt_msl_m": ("alt", 1e3), "heading_deg": ("hdg", 100)}
    for key, (name, unit) in fields.items():
        logged = np.interp(captured_s, [each._timestamp for each in reports], [getattr(each, name) for each in reports])
        assert alert["observer"][key] == pytest.approx(logged / unit, abs=max(1 / unit, 1e-7) * 10)

    assert json_lines(emberwatch("run", video, command=installed, cwd=tmp_path))[0]["observer"] is None


def test_the_demo_needs_nothing_else(installed, tmp_path):
    assert json_lines(emberwatch("demo", command=installed, cwd=tmp_path))[0]["state"] == "open"


def test_training_without_its_extra_says_what_to_install(installed, tmp_path):
    (line,) = emberwatch("train", "detector", command=installed, cwd=tmp_path, ok=False).stderr.splitlines()
    assert "pip install '.[train]'" in line
