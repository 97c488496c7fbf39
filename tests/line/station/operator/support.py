"""A client that does what the operator's page does, and parts to mark."""

from contextlib import contextmanager

import httpx2
import numpy as np
from PIL import Image

from tests.line.station.support import running, wait_until
from tests.support.line import encoded, plate

TOKEN = "sixteen-letters-or-more"
STICKER = (10, 10, 30, 30)  # bright, on parts that are good all the same


def false_alarm(bundle, seed):
    """Returns the file of a plate with the faintest stain that the bundle rejects."""
    pixels = np.array(plate(seed))
    while bundle.score([pixels])["verdict"][0] == "good":
        pixels[40:52, 8:20] += 1
    return encoded(Image.fromarray(pixels))


class Operator:
    """Sends requests with the token."""

    def __init__(self, server, client):
        self.server = server
        self.client = client

    def send(self, part_id, image):
        answer = self.client.post("/score", params={"id": part_id}, content=image)
        assert answer.status_code == 200
        return answer.json()

    def state(self):
        return self.client.get("/operator/state?count=100").raise_for_status().json()

    def number_of(self, part_id):
        return next(reject["number"] for reject in self.state()["rejects"] if reject["id"].endswith(part_id))

    def mark(self, part_id, mark):
        self.client.put(f"/operator/rejects/{self.number_of(part_id)}/{mark}").raise_for_status()

    def step(self, path):
        """Takes a step of an update, and returns the attempt once nothing is being prepared."""
        answer = self.client.post(f"/operator/{path}")
        assert answer.status_code == 200, answer.text
        wait_until(lambda: (self.state()["update"]["attempt"] or {}).get("state") != "working")
        return self.state()["update"]["attempt"]

    def refusal(self, path):
        answer = self.client.post(f"/operator/{path}")
        assert answer.status_code == 409
        return answer.json()["detail"]


@contextmanager
def operating(bundle, **options):
    with running(bundle, **options) as server:
        token = options.get("token") or server.page_url.partition("#token=")[2]
        headers = {"Authorization": f"Bearer {token}"}
        with httpx2.Client(base_url=server.url, headers=headers, trust_env=False, timeout=60) as client:
            yield Operator(server, client)
