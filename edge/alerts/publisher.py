"""Moving the outbox to an MQTT broker. A message leaves it only on a successful acknowledgement."""

import json
import logging
import os
import secrets
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from edge.alerts.outbox import Outbox, Stored
from edge.config.schema import MqttConfig
from edge.errors import UserError
from edge.urls import split_url
from edge.worker import Worker

log = logging.getLogger(__name__)

PASSWORD_VARIABLE = "EMBERWATCH_MQTT_PASSWORD"
KEEPALIVE_S = 30
POLL_S = 0.02
FIRST_RETRY_S, LONGEST_RETRY_S = 0.5, 10.0
RETRY_REFUSED_S = 30.0


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    protocol: str
    tls: ssl.SSLContext | None
    username: str | None
    password: str | None = field(repr=False)

    @classmethod
    def from_config(cls, config: MqttConfig) -> "Broker":
        url = split_url(config.url, ("mqtt", "mqtts"), "mqtt://127.0.0.1:1883")
        if url.path.strip("/") or url.query or url.fragment:
            raise UserError("bad MQTT URL: it takes no path or query (in a password, write / ? # as %2F %3F %23)")
        if config.ca_file and url.scheme == "mqtt":
            raise UserError("mqtt.ca_file is set, but the URL is not encrypted: start it with mqtts://")
        try:
            tls = ssl.create_default_context(cafile=config.ca_file) if url.scheme == "mqtts" else None
        except OSError as error:
            raise UserError(f"{config.ca_file}: cannot be read as PEM certificates ({error.strerror})") from error
        password = unquote(url.password or "") or config.read_password() or os.environ.get(PASSWORD_VARIABLE)
        username = unquote(url.username) if url.username else config.username
        return cls(str(url.hostname), url.port or (8883 if tls else 1883), config.protocol, tls, username, password)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    def client(self, name: str) -> mqtt.Client:
        # The random part keeps a trial run from displacing the device's own connection.
        client_id = f"emberwatch-{name}-{secrets.token_hex(3)}"
        protocol = mqtt.MQTTv5 if self.protocol == "5" else mqtt.MQTTv311
        client = mqtt.Client(CallbackAPIVersion.VERSION2, client_id, protocol=protocol, reconnect_on_failure=False)
        if self.username:
            client.username_pw_set(self.username, self.password)
        if self.tls:
            client.tls_set_context(self.tls)
        return client


class Publisher(Worker):
    """Each connection gets a new client, so that the outbox is the only queue.

    `health` is published, retained, whenever it changes. The broker replaces it if the device goes silent.
    """

    def __init__(
        self, broker: Broker, device_id: str, outbox: Outbox, health: Callable[[], dict[str, Any]] | None = None
    ):
        super().__init__("publisher")
        self._broker, self._device_id, self._outbox, self._health = broker, device_id, outbox, health
        self._health_topic = f"emberwatch/{device_id}/health"
        self._retry_s, self._last_problem, self._refused_due_s = FIRST_RETRY_S, "", 0.0

    def drain(self, timeout_s: float) -> None:
        deadline_s = time.monotonic() + timeout_s
        while len(self._outbox) and time.monotonic() < deadline_s:
            time.sleep(POLL_S)

    def work(self) -> None:
        while not self.stopping.is_set():
            client = self._broker.client(self._device_id)
            try:
                self._publish_all(client)
            except OSError as error:
                if not self.stopping.is_set() and str(error) != self._last_problem:
                    log.warning("broker %s: %s; alerts wait in the outbox", self._broker, error)
                self._last_problem = str(error)
            if self._health and client.is_connected():
                client.publish(self._health_topic, _health_json("stopped"), retain=True)
            client.disconnect()
            self.stopping.wait(self._retry_s)
            self._retry_s = min(2 * self._retry_s, LONGEST_RETRY_S)

    def _publish_all(self, client: mqtt.Client) -> None:
        replies: list[ReasonCode] = []

        def on_reply(_client: mqtt.Client, _data: Any, _about: Any, reason: ReasonCode, _properties: Any) -> None:
            replies.append(reason)

        def await_reply() -> ReasonCode:
            while not replies:
                if (client.loop(POLL_S) and not replies) or self.stopping.is_set():
                    raise ConnectionError("the connection was closed")
            return replies.pop()

        client.on_connect = client.on_publish = on_reply
        if self._health:
            client.will_set(self._health_topic, _health_json("offline"), qos=1, retain=True)
        client.connect(self._broker.host, self._broker.port, KEEPALIVE_S)
        if (reason := await_reply()) == "Unsupported protocol version" and self._broker.protocol == "5":
            self._broker = replace(self._broker, protocol="3.1.1")
            raise ConnectionError("it has no MQTT 5, so 3.1.1 is tried next, which cannot report a refused message")
        if reason.is_failure:
            raise ConnectionError(f"it refused the connection ({reason})")
        log.info("connected to broker %s", self._broker)
        self._retry_s, self._last_problem = FIRST_RETRY_S, ""
        published_health = None
        while not self.stopping.is_set():
            if self._health and (health := self._health()) != published_health:
                client.publish(self._health_topic, _health_json("online", **health), qos=1, retain=True)
                await_reply()
                published_health = health
            stored = self._outbox.next()
            if stored is None or (stored.refusals and time.monotonic() < self._refused_due_s):
                if client.loop(5 * POLL_S):
                    raise ConnectionError("the connection was closed")
                continue
            client.publish(stored.message.topic, stored.message.payload, qos=1)
            try:
                reason = await_reply()
            except ConnectionError:
                # A broker refuses a picture over its size limit by hanging up.
                if stored.message.is_picture and not self.stopping.is_set():
                    self._try_later(stored, "the connection closed, so it may be too large")
                raise
            if reason.is_failure:
                self._try_later(stored, str(reason))
            else:
                self._outbox.remove(stored)

    def _try_later(self, stored: Stored, cause: str) -> None:
        log.error("broker %s did not take %s (%s); it stays in the outbox", self._broker, stored.message.topic, cause)
        self._outbox.put_back(stored)
        self._refused_due_s = time.monotonic() + RETRY_REFUSED_S


def _health_json(state: str, **details: Any) -> str:
    return json.dumps({"schema": 1, "state": state, **details})
