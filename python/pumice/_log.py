"""The runtime's messages, on the logger "pumice"."""

import logging

from . import _native

LOGGER = logging.getLogger("pumice")
# An error is also raised, so it is no news.
LEVELS = [logging.DEBUG, logging.INFO, logging.WARNING, logging.DEBUG]


def forward_messages() -> None:
    """They wait in a queue, since the runtime's own threads must never wait for Python."""
    for level, text in _native.take_messages():
        LOGGER.log(LEVELS[level], "%s", text.decode(errors="replace"))
