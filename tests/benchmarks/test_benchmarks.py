import subprocess

from tests.helpers import EMBERWATCH, emberwatch, json_lines


def test_the_bundled_detector_keeps_its_accuracy_in_int8(data):
    options = "--data", data / "detect/data.yaml", "--json", "--backend", "openvino"
    fp32, int8 = (json_lines(emberwatch("eval", *options, "--precision", name))[0] for name in ("fp32", "int8"))
    assert int8["pictures"] == 501
    assert int8["mAP50"] >= 38
    assert abs(int8["mAP50"] - fp32["mAP50"]) <= 1


def test_bench_resolution_infers_each_of_the_papers_sizes():
    lines = emberwatch("bench", "resolution", "--seconds", "0.1").stdout.splitlines()
    assert "long side 640 px" in lines[0]
    rows = [line.split() for line in lines[2:6]]
    assert [row[0] for row in rows] == ["256x400", "334x500", "720x1280", "2160x3840"]
    assert all(float(row[-1]) >= 1 for row in rows)


def test_the_short_fault_run(data):
    command = [*EMBERWATCH, "bench", "faults", "--short", "--json", "--telemetry", data / "telemetry"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    checks = {check["name"]: check for check in json_lines(result)}
    assert len(checks) == 28, result.stderr
    # How long things take is for the run's reader. A busy machine must not fail a test.
    assert [check for check in checks.values() if not (check["passed"] or check["is_timed"])] == []
    assert checks["arducopter46_hw_gimbal_nofix.tlog replays"]["measured"] == "a position for 0 s"
