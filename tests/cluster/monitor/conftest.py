import json
import subprocess
import urllib.error
import urllib.request
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.launching import SUBTONE


class Client:
    """Talks to a dashboard at the address that was printed."""

    def __init__(self, url):
        self.url, self.base = url, url.partition("/?")[0]
        self.token = parse_qs(urlsplit(url).query)["token"][0]

    def request(self, path, body=None, headers=None):
        """The status and the body. Unless headers are given, the token is sent."""
        headers = {"Authorization": f"Bearer {self.token}"} if headers is None else headers
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            response = opener.open(urllib.request.Request(self.base + path, data, headers), timeout=120)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            content = response.read().decode()
            return response.status, json.loads(content) if "json" in response.headers["Content-Type"] else content

    def get(self, path):
        status, answer = self.request(path)
        assert status == 200, answer
        return answer


@pytest.fixture(scope="session")
def client_of():
    return Client


@pytest.fixture(scope="module")
def monitor():
    """Starts `subtone monitor` with these arguments, and gives a client with its `process`."""
    processes = []

    def start(*arguments):
        process = subprocess.Popen([*SUBTONE, "monitor", *map(str, arguments)], stdout=subprocess.PIPE, text=True)
        processes.append(process)
        client = Client(process.stdout.readline().split()[-1])
        client.process = process
        return client

    yield start
    for process in processes:
        process.kill()
        process.communicate()
