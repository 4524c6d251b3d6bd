"""A trial's figures as bytes. SQLite keeps no checksums, and a flipped byte must not become a verdict."""

import struct
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from flipwatch.core.model.records import Trial
from flipwatch.core.model.results import TRIAL_DTYPE, TRIAL_LAYOUT

_STORED = np.dtype([*TRIAL_DTYPE.descr, ("check", "<u4")])
_TOTAL = 0x466C6970  # what the 32-bit words of a record add up to
_pack = struct.Struct("<" + TRIAL_LAYOUT).pack
_words = struct.Struct(f"<{TRIAL_DTYPE.itemsize // 4}I").unpack


def pack(trial: Trial) -> bytes:
    figures = _pack(*astuple(trial))
    return figures + ((_TOTAL - sum(_words(figures))) % 2**32).to_bytes(4, "little")


def unpack(rows: list[bytes]) -> NDArray[np.void] | None:
    """None if any of them is damaged."""
    packed = b"".join(rows)
    if len(packed) != len(rows) * _STORED.itemsize:
        return None
    totals = np.frombuffer(packed, "<u4").reshape(len(rows), -1).sum(axis=1, dtype=np.uint32)
    return np.frombuffer(packed, _STORED) if (totals == _TOTAL).all() else None


class CompressedTrial(NamedTuple):
    """A trial with its trace and fixtures as they are stored."""

    trial: Trial
    trace: bytes
    fixtures: bytes | None
