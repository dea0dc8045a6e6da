"""Reading a page that a command under test serves on loopback."""

import timeit
from statistics import median

import requests

from benchmarks.faults.servers import START_S

REPEATS = 9


def fetch(url: str) -> requests.Response:
    with requests.Session() as session:
        session.trust_env = False
        (response := session.get(url, timeout=START_S)).raise_for_status()
        return response


def fetch_ms(url: str) -> float:
    return 1000 * median(timeit.repeat(lambda: fetch(url), number=1, repeat=REPEATS))
