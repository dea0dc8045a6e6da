from tests.helpers import emberwatch, json_lines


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
