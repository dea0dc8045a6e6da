"""The outbox and the publisher, against Mosquitto."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

from edge.alerts import outbox as outbox_module
from edge.alerts.outbox import Message, Outbox
from edge.alerts.publisher import Broker, Publisher
from edge.config.schema import MqttConfig
from edge.errors import UserError
from edge.simulation.broker import EmbeddedBroker
from tests.helpers import EMBERWATCH, wait_until


@pytest.fixture
def outbox(tmp_path):
    with closing(Outbox(tmp_path / "state")) as opened:
        yield opened


def publisher(outbox, url, **settings):
    return Publisher(Broker.from_config(MqttConfig(url=url, **settings)), "test", outbox)


def take_all(outbox):
    topics = []
    while stored := outbox.next():
        topics.append(stored.message.topic)
        outbox.remove(stored)
    return topics


def test_messages_survive_a_restart_and_text_goes_first(tmp_path):
    with closing(Outbox(tmp_path)) as first:
        first.add([Message("a", b"1"), Message("a/image", b"2", is_picture=True)])
        first.add([Message("b", b"3")])
    with closing(Outbox(tmp_path)) as second:
        assert take_all(second) == ["a", "b", "a/image"]


def test_the_quota_drops_old_pictures_and_never_alerts(outbox, monkeypatch):
    monkeypatch.setattr(outbox_module, "MAX_PICTURES", 1)
    for name in "abc":
        outbox.add([Message(name, b""), Message(f"{name}/image", b"", is_picture=True)])
    assert take_all(outbox) == ["a", "b", "c", "c/image"]


def test_a_newer_format_is_refused_untouched(tmp_path):
    with closing(sqlite3.connect(tmp_path / "outbox.sqlite3")) as newer:
        newer.execute("PRAGMA user_version = 2")
    with pytest.raises(UserError, match="newer emberwatch"):
        Outbox(tmp_path)


def test_a_damaged_file_is_left_alone_and_alerts_still_flow(tmp_path, caplog):
    (tmp_path / "outbox.sqlite3").write_bytes(b"garbage" * 1000)
    with closing(Outbox(tmp_path)) as outbox:
        outbox.add([Message("a", b"")])
        assert take_all(outbox) == ["a"]
    assert "published from memory" in caplog.text
    assert (tmp_path / "outbox.sqlite3").read_bytes() == b"garbage" * 1000


def test_a_disk_that_turns_read_only_loses_and_repeats_nothing(outbox):
    outbox.add([Message("before", b"")])
    outbox.next().store.execute("PRAGMA query_only = ON")
    outbox.add([Message("after", b"")])
    assert take_all(outbox) == ["before", "after"]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_publishing_resumes_after_a_broker_restart(outbox, mosquitto, protocol):
    received = mosquitto.start_open().subscribe()
    with publisher(outbox, mosquitto.url, protocol=protocol):
        outbox.add([Message("a", b"1")])
        wait_until(lambda: received == [("a", b"1")] and not len(outbox))
        mosquitto.stop()
        outbox.add([Message("b", b"2")])
        assert outbox.next().message.topic == "b"
        mosquitto.start_open()
        wait_until(lambda: not len(outbox))


def test_the_broker_announces_a_device_that_goes_silent(mosquitto, tmp_path):
    received = mosquitto.start_open().subscribe()
    (tmp_path / "site.yaml").write_text("device_id: t\ncameras: [{source: /dev/video63}]")
    with subprocess.Popen([*EMBERWATCH, "run", "--config", tmp_path / "site.yaml", "--mqtt", mosquitto.url]) as process:
        try:
            wait_until(lambda: received)
        finally:
            process.kill()
    wait_until(lambda: len(received) == 2)
    states = [(topic, json.loads(payload)["state"]) for topic, payload in received]
    assert states == [("emberwatch/t/health", "online"), ("emberwatch/t/health", "offline")]


def test_a_refused_message_stays_and_blocks_nothing(outbox, mosquitto, tmp_path, caplog):
    (tmp_path / "acl").write_text("topic read #\ntopic write allowed\n")
    received = mosquitto.start_open(f"acl_file {tmp_path / 'acl'}").subscribe()
    outbox.add([Message("forbidden", b"1"), Message("allowed", b"2")])
    with publisher(outbox, mosquitto.url):
        wait_until(lambda: received and len(outbox) == 1)
    assert (received, take_all(outbox)) == ([("allowed", b"2")], ["forbidden"])
    assert "Not authorized" in caplog.text


def test_a_picture_too_large_for_the_broker_blocks_nothing(outbox, mosquitto):
    received = mosquitto.start_open("max_packet_size 2000").subscribe()
    outbox.add([Message("large", bytes(5000), is_picture=True), Message("small", b"2", is_picture=True)])
    with publisher(outbox, mosquitto.url):
        wait_until(lambda: received and len(outbox) == 1, 20)
    assert take_all(outbox) == ["large"]


def test_a_broker_without_mqtt_5_still_gets_the_alert(outbox):
    outbox.add([Message("a", b"1")])
    with EmbeddedBroker() as broker, publisher(outbox, f"mqtt://127.0.0.1:{broker.port}"):
        wait_until(lambda: not len(outbox), 20)
    assert outbox.next() is None


def test_tls_is_verified_and_a_login_is_used(outbox, mosquitto, tmp_path, caplog):
    key, certificate, users = tmp_path / "key.pem", tmp_path / "cert.pem", tmp_path / "users"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request, *names, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-b", "-c", users, "tower", "s3cret/@"], check=True)
    mosquitto.start(f"certfile {certificate}", f"keyfile {key}", f"password_file {users}")
    outbox.add([Message("a", b"1")])
    url = f"mqtts://tower:s3cret%2F%40@127.0.0.1:{mosquitto.port}"
    with publisher(outbox, url):
        wait_until(lambda: "CERTIFICATE_VERIFY_FAILED" in caplog.text)
    with publisher(outbox, url.replace("%40", ""), ca_file=certificate):
        wait_until(lambda: "refused the connection" in caplog.text)
    assert len(outbox) == 1
    with publisher(outbox, url, ca_file=certificate):
        wait_until(lambda: not len(outbox))
    assert "s3cret" not in caplog.text
