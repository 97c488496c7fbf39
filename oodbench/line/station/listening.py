"""Where `oodbench serve` listens, whom it lets in, and how much it takes."""

import ipaddress
import socket
from dataclasses import dataclass

from oodbench.errors import InputError

SHORTEST_TOKEN = 16  # characters


@dataclass(frozen=True)
class Settings:
    """The options of `oodbench serve`. Settings that would open the server to others without a token are refused."""

    host: str
    port: int  # 0 takes a free one
    token: str | None
    max_bytes: int  # of a request's body
    queue: int  # requests that have arrived whole, and are waiting or being scored

    def __post_init__(self) -> None:
        if not self.token and not is_loopback(self.host):
            raise InputError(
                f"--host {self.host} lets other machines in, so it needs a token. Set OODBENCH_TOKEN, or --token."
            )
        if self.token and not _is_sound_token(self.token):
            raise InputError(f"The token must be {SHORTEST_TOKEN} or more ASCII characters, without spaces.")


def _is_sound_token(token: str) -> bool:
    return len(token) >= SHORTEST_TOKEN and token.isascii() and not any(map(str.isspace, token))


def is_loopback(host: str) -> bool:
    """Returns whether an address or a host's name can only mean this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def listen(settings: Settings) -> tuple[socket.socket, str]:
    """Opens the server's socket. Returns it, and the URL at which it answers."""
    is_ipv6 = ":" in settings.host
    family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {settings.host}, port {settings.port}: {error.strerror}. See --host and --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or small answers wait 40 ms
    host = f"[{settings.host}]" if is_ipv6 else settings.host
    port = listener.getsockname()[1]
    return listener, f"http://{host}:{port}"
