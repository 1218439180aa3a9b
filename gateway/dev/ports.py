"""Loopback ports that stay free between being chosen and being listened on."""

import random
import socket

from gateway.errors import GatewayError

LOOPBACK = "127.0.0.1"

# Below the range from which the kernel numbers outgoing connections, which could take a port
# while its server restarts.
_CANDIDATES = range(20000, 32000)

# A TCP port is reserved by holding the UDP port of the same number. Every process that chooses
# ports this way sees the reservation, and the kernel drops it when its holder dies.
_reserved: dict[int, socket.socket] = {}


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((LOOPBACK, port)) == 0


def free_port(preferred: int | None = None) -> int:
    """Reserve a port until `release_port` or the end of this process: `preferred`, if that is free."""
    candidates = random.SystemRandom().sample(_CANDIDATES, 200)
    for port in [preferred, *candidates] if preferred else candidates:
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind((LOOPBACK, port))
        except OSError:
            pass
        else:
            if is_free(port):
                _reserved[port] = reservation
                return port
        reservation.close()
    raise GatewayError(f"No port is free from {_CANDIDATES[0]} to {_CANDIDATES[-1]} on {LOOPBACK}.")


def release_port(port: int) -> None:
    if reservation := _reserved.pop(port, None):
        reservation.close()
