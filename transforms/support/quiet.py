"""Import Beam without its warnings about connectors that nobody asked for."""

import contextlib
import logging
import threading
from collections.abc import Iterator

_one_at_a_time = threading.RLock()  # or one thread could restore what another had set


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hide Beam's warnings. Other loggers, such as another build's, are left alone."""
    thread, beam_logger = threading.get_ident(), logging.getLogger("apache_beam")

    def is_shown(record: logging.LogRecord) -> bool:
        return record.thread != thread or record.levelno > logging.WARNING

    # Beam also warns on the root logger. Without a handler, that would set itself up, before the
    # user's program can.
    placeholder = logging.NullHandler()
    with _one_at_a_time:
        level = beam_logger.level
        beam_logger.setLevel(max(level, logging.ERROR))
        logging.root.addHandler(placeholder)
        logging.root.addFilter(is_shown)
        try:
            yield
        finally:
            logging.root.removeFilter(is_shown)
            logging.root.removeHandler(placeholder)
            beam_logger.setLevel(level)
