"""Moving the outbox to an MQTT broker. A message leaves it only on a successful acknowledgement."""

import hashlib
import json
import logging
import ssl
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

from paho.mqtt import client as mqtt
from paho.mqtt.reasoncodes import ReasonCode

from edge.alerts.broker import Broker
from edge.alerts.outbox import Kind, Outbox, Stored
from edge.worker import Worker, wait_for

log = logging.getLogger(__name__)

KEEPALIVE_S = 30
# A broker that answers pings but acknowledges nothing is as good as gone. A picture may be slow on a radio link.
REPLY_TIMEOUT_S = 120.0
POLL_S = 0.05
FIRST_RETRY_S, LONGEST_RETRY_S = 0.5, 5.0
RETRY_REFUSED_S = 30.0
# Alerts sent before any is acknowledged. Brokers allow from 10 to 20.
WINDOW = 10
HANG_UPS_TO_REFUSE = 3
CONNACK = 0
CERTIFICATE_DATE_CODES = (9, 10)


class Publisher(Worker):
    """Each connection gets a new client, so that the outbox is the only queue.

    With `reports_health`, what is given to `report` is published, retained. The broker replaces it if the device dies.
    """

    def __init__(self, broker: Broker, device_id: str, outbox: Outbox, *, reports_health: bool = False):
        super().__init__("publisher")
        self._broker, self._outbox = broker, outbox
        self._health_topic = f"emberwatch/{device_id}/health" if reports_health else None
        self._health: dict[str, Any] | None = None
        # The same after a restart, so that a new connection ends the old one before its will can be sent late. Yet
        # not that of a trial run, or of another board with the same host name.
        self._name = f"{device_id}-{hashlib.sha256(f'{uuid.getnode()} {outbox.path}'.encode()).hexdigest()[:6]}"
        self._replies: dict[int, ReasonCode] = {}
        self._hang_ups: tuple[int, ...] = ()
        self._retry_s, self._last_problem, self._refused_due_s = FIRST_RETRY_S, "", 0.0

    def report(self, health: dict[str, Any]) -> None:
        self._health = health

    def drain(self, timeout_s: float) -> None:
        wait_for(lambda: not self._outbox.next(), timeout_s)

    def work(self) -> None:
        while not self.stopping.is_set:
            client = self._broker.client(self._name)
            try:
                self._connect(client)
                self._publish_all(client)
            except OSError as error:
                if not self.stopping.is_set and str(error) != self._last_problem:
                    is_date = (
                        isinstance(error, ssl.SSLCertVerificationError) and error.verify_code in CERTIFICATE_DATE_CODES
                    )
                    advice = " (check this device's clock)" if is_date else ""
                    log.warning("broker %s: %s%s; alerts wait in the outbox", self._broker, error, advice)
                self._last_problem = str(error)
            with suppress(OSError):
                if self._health_topic and self.stopping.is_set and client.is_connected():
                    client.publish(self._health_topic, _health_json("stopped"), retain=True)
                client.disconnect()
            self.stopping.wait(self._retry_s)
            self._retry_s = min(2 * self._retry_s, LONGEST_RETRY_S)

    def _connect(self, client: mqtt.Client) -> None:
        replies = self._replies = {}
        client.on_connect = lambda _client, _data, _flags, reason, _properties: replies.update({CONNACK: reason})
        client.on_publish = lambda _client, _data, number, reason, _properties: replies.update({number: reason})
        if self._health_topic:
            client.will_set(self._health_topic, _health_json("offline"), qos=1, retain=True)
        client.connect(self._broker.host, self._broker.port, KEEPALIVE_S)
        reason = self._await_reply(client, CONNACK)
        if reason == "Unsupported protocol version" and self._broker.protocol == "5":
            self._broker = replace(self._broker, protocol="3.1.1")
            raise ConnectionError("it has no MQTT 5, so 3.1.1 is tried next, which cannot report a refused message")
        if reason.is_failure:
            raise ConnectionError(f"it refused the connection ({reason})")
        log.info("connected to broker %s", self._broker)
        self._retry_s, self._last_problem = FIRST_RETRY_S, ""

    def _await_reply(self, client: mqtt.Client, number: int) -> ReasonCode:
        deadline_s = time.monotonic() + REPLY_TIMEOUT_S
        while number not in self._replies:
            if (client.loop(POLL_S) and number not in self._replies) or self.stopping.is_set:
                raise ConnectionError("the connection was closed")
            if time.monotonic() > deadline_s:
                raise TimeoutError("it acknowledges nothing")
        return self._replies.pop(number)

    def _publish_all(self, client: mqtt.Client) -> None:
        published_health = None
        while not self.stopping.is_set:
            if self._health_topic and (health := self._health) and health is not published_health:
                sent = client.publish(self._health_topic, _health_json("online", **health), qos=1, retain=True)
                self._await_reply(client, sent.mid)
                published_health = health
            waiting = self._outbox.next()
            if not waiting or (waiting[0].refusals and time.monotonic() < self._refused_due_s):
                if client.loop(POLL_S):
                    raise ConnectionError("the connection was closed")
                continue
            # A picture goes alone, so that a new fire waits behind one at most.
            if _is_plain_alert(waiting[0]):
                waiting = list(takewhile(_is_plain_alert, self._outbox.next(WINDOW)))
            self._send(client, waiting)

    def _send(self, client: mqtt.Client, batch: Sequence[Stored]) -> None:
        numbers = [client.publish(each.message.topic, each.message.payload, qos=1).mid for each in batch]
        delivered = []
        try:
            for stored, number in zip(batch, numbers, strict=True):
                if (reason := self._await_reply(client, number)).is_failure:
                    self._try_later(stored, str(reason))
                else:
                    delivered.append(stored)
        except ConnectionError:
            # A broker refuses a message over its size limit, and some refuse a topic, by hanging up.
            if not self.stopping.is_set:
                self._note_hang_up(batch[len(delivered)])
            raise
        finally:
            self._outbox.remove(delivered)

    def _note_hang_up(self, stored: Stored) -> None:
        """Once is a bad link. Several times on one message is a refusal."""
        self._hang_ups = (*self._hang_ups, stored.row_id)[-HANG_UPS_TO_REFUSE:]
        if self._hang_ups == (stored.row_id,) * HANG_UPS_TO_REFUSE:
            self._try_later(stored, "it hangs up on it, so it may be too large or its topic forbidden")

    def _try_later(self, stored: Stored, cause: str) -> None:
        if not stored.refusals:
            log.error(
                "broker %s did not take %s (%s); it stays in the outbox", self._broker, stored.message.topic, cause
            )
        self._outbox.put_back([stored])
        self._refused_due_s = time.monotonic() + RETRY_REFUSED_S


def _is_plain_alert(stored: Stored) -> bool:
    return stored.message.kind != Kind.PICTURE and not stored.refusals


def _health_json(state: str, **details: Any) -> str:
    return json.dumps({"schema": 1, "state": state, **details})
