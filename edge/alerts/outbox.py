"""Messages that the broker has not yet acknowledged, in SQLite."""

import logging
import sqlite3
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge.errors import UserError

log = logging.getLogger(__name__)

FILE_NAME = "outbox.sqlite3"
FORMAT = 1
# Past this many waiting pictures, the oldest are dropped. Alerts never are.
MAX_PICTURES = 1000
SCHEMA = f"""
    PRAGMA synchronous = EXTRA;
    BEGIN;
    CREATE TABLE IF NOT EXISTS messages (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        is_picture INTEGER NOT NULL,
        refusals INTEGER NOT NULL DEFAULT 0,
        topic TEXT NOT NULL,
        payload BLOB NOT NULL
    );
    CREATE INDEX IF NOT EXISTS sending_order ON messages (refusals, is_picture, id);
    CREATE INDEX IF NOT EXISTS pictures ON messages (id) WHERE is_picture;
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""


@dataclass(frozen=True)
class Message:
    topic: str
    payload: bytes
    is_picture: bool = False


@dataclass(frozen=True)
class Stored:
    message: Message
    refusals: int
    row_id: int
    store: sqlite3.Connection


class Outbox:
    """What the disk will not take is kept in memory, so that it is still published. Any thread may call."""

    def __init__(self, folder: Path):
        self._path, self._lock = folder / FILE_NAME, threading.Lock()
        self._stores = [sqlite3.connect(":memory:", check_same_thread=False)]
        self._stores[0].executescript(SCHEMA)
        # Rows that were delivered, but that a failing disk could not delete.
        self._undeleted: list[int] = []
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            disk = sqlite3.connect(self._path, check_same_thread=False)
            version = disk.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT:
                raise UserError(f"{self._path}: written by a newer emberwatch (format {version}); upgrade to read it")
            if version == 0:
                disk.executescript(SCHEMA)
            disk.execute("PRAGMA synchronous = EXTRA")
            self._stores.insert(0, disk)
        except (OSError, sqlite3.Error) as error:
            self._report(error)

    def add(self, messages: Sequence[Message]) -> None:
        rows = [(message.topic, message.payload, message.is_picture) for message in messages]
        for store in self._stores:
            try:
                with self._lock, store:
                    store.executemany("INSERT INTO messages (topic, payload, is_picture) VALUES (?, ?, ?)", rows)
                    store.execute(
                        "DELETE FROM messages WHERE id IN "
                        "(SELECT id FROM messages WHERE is_picture ORDER BY id DESC LIMIT -1 OFFSET ?)",
                        [MAX_PICTURES],
                    )
                return
            except sqlite3.Error as error:
                self._report(error)

    def next(self) -> Stored | None:
        """Alerts before pictures, oldest first. What the broker has refused goes last."""
        query = (
            "SELECT topic, payload, is_picture, refusals, id FROM messages {} ORDER BY refusals, is_picture, id LIMIT 1"
        )
        heads = [Stored(Message(*row[:3]), row[3], row[4], store) for store, row in self._select(query)]
        return min(heads, key=lambda head: (head.refusals, head.message.is_picture), default=None)

    def __len__(self) -> int:
        return sum(row[0] for _, row in self._select("SELECT count(*) FROM messages {}"))

    def remove(self, stored: Stored) -> None:
        self._change(stored, "DELETE FROM messages WHERE id = ?")

    def put_back(self, stored: Stored) -> None:
        self._change(stored, "UPDATE messages SET refusals = refusals + 1 WHERE id = ?")

    def close(self) -> None:
        for store in self._stores:
            store.close()

    def _select(self, query: str) -> list[tuple[sqlite3.Connection, Any]]:
        rows: list[tuple[sqlite3.Connection, Any]] = []
        with self._lock:
            for store in list(self._stores):
                skipped = self._undeleted if store is not self._stores[-1] else []
                try:
                    cursor = store.execute(query.format(f"WHERE id NOT IN ({','.join(map(str, skipped))})"))
                    rows += [(store, row) for row in cursor]
                except sqlite3.Error as error:
                    self._report(error)
                    self._stores = self._stores[-1:]
        return rows

    def _change(self, stored: Stored, statement: str) -> None:
        try:
            with self._lock, stored.store:
                stored.store.execute(statement, [stored.row_id])
        except sqlite3.Error as error:
            self._report(error)
            self._undeleted.append(stored.row_id)

    def _report(self, error: Exception) -> None:
        log.error("%s: %s; alerts are published from memory, and would not survive a restart", self._path, error)
