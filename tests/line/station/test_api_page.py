"""What the server says about itself, and about a body that is no image."""

import re
import urllib.error
import urllib.request

import pytest

from tests.line.station.support import ask, serving


def test_the_page_documents_the_api_and_loads_nothing_else(bundle):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with serving(bundle) as port:
        page = opener.open(f"http://127.0.0.1:{port}/docs").read().decode()
        with pytest.raises(urllib.error.HTTPError, match="404") as refusal:
            opener.open(f"http://127.0.0.1:{port}/redoc")
        refusal.value.close()
        assert "is a video" in str(ask(port, body=b"RIFF\0\0\0\0AVI LIST")[1])
    assert set(re.findall(r'(?:src|href)="([^"]*)', page)) == {"data:,", "#top", "openapi.json"}
    assert "default-src 'none'" in page
    for text in ("POST /score", "GET /health", "GET /card", "<code>box</code>", "503", "<code>p_value</code>"):
        assert text in page
