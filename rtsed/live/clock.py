"""Holding a count of samples to the clock."""

import math

_LOSS_SECONDS = 0.15  # A larger jump between two windows is no drift.
_TOLERANCE_SECONDS = 0.02  # Under this, the count of samples is trusted over the clock.


class DriftTracker:
    """Follows how far one connection's audio has fallen behind the clock.

    Blocks can arrive late but never early, so the smallest lag in a window of time is the true one.
    """

    def __init__(self, window_seconds: float, began: float) -> None:
        self._window, self._began = window_seconds, began
        self._window_end, self._smallest = began + window_seconds, math.inf
        self._previous: float | None = None
        self._behind = self._lost = 0.0
        self.behind = 0.0  # Seconds to add to the count of samples.
        self.early = 0.0  # How much older the audio is than its first arrival suggested. Servers send a backlog first.

    def observe(self, audio_seconds: float, arrived: float) -> float:
        """Note that this much audio had come by that time. Returns the seconds newly found to be lost."""
        lag, lost = arrived - self._began - audio_seconds, 0.0
        if arrived >= self._window_end:
            change = 0.0 if self._previous is None else self._smallest - self._previous
            if change > _LOSS_SECONDS:
                lost = change
                self._lost += change
            elif change < -_LOSS_SECONDS:
                # Audio that was thought lost has come after all, or the source is faster than real time.
                change = max(change, -self._lost)
                self._lost += change
            self._behind += change
            if abs(self._behind - self.behind) > _TOLERANCE_SECONDS:
                self.behind = self._behind
            self._previous, self._smallest, self._window_end = self._smallest, math.inf, arrived + self._window
        self._smallest = min(self._smallest, lag)
        self.early = max(self._behind - min(self._smallest, math.inf if self._previous is None else self._previous), 0)
        return lost
