"""Who may ask the server for what. The methods of `Access` are FastAPI dependencies."""

import secrets
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from oodbench.line.station.listening import is_loopback

Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


class Access:
    """A token that was given guards everything. Without one, a random token guards what changes the model.

    The token travels in a header and never in a cookie, so a browser does not add it to another site's requests.
    """

    def __init__(self, token: str | None) -> None:
        self.is_open_on_loopback = not token
        self.token = token or secrets.token_urlsafe(16)

    async def admitted(self, request: Request, credentials: Credentials) -> None:
        """Lets in those who may have images judged, see the page's pictures and mark its rejects."""
        if self.is_open_on_loopback:
            _check_is_local(request)
        else:
            self._check_token(credentials)

    async def may_change_model(self, credentials: Credentials) -> None:
        """Lets in those who have the token."""
        self._check_token(credentials)

    def _check_token(self, credentials: HTTPAuthorizationCredentials | None) -> None:
        if not credentials or not secrets.compare_digest(credentials.credentials.encode(), self.token.encode()):
            raise HTTPException(401, "Send the header `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"})


def _check_is_local(request: Request) -> None:
    # A web page can make a browser on this machine send requests, but only under the page's own name.
    if not is_loopback(request.url.hostname or ""):
        raise HTTPException(403, "Without a token, the server answers only to a loopback address or localhost.")
    # Or it posts a form to a loopback address. The browser then says which site sent it.
    origin = request.headers.get("origin")
    if origin and origin.partition("://")[2] != request.url.netloc:
        raise HTTPException(403, "Without a token, the server answers no other site's pages.")
