"""A pygame window, and a live view of training that uses it."""

import os
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from time import monotonic

from blockstep.errors import UsageError
from blockstep.recordings.names import format_path
from blockstep.recordings.plots.images import create_live_minimap
from blockstep.recordings.plots.minimap import MiniMap, join_side_by_side
from blockstep.recordings.plots.replay_frames import ReplayFrame
from blockstep.recordings.video import Frame
from blockstep.tasks.client import ClientStep
from blockstep.tasks.task import Task

# How long a frame stays on screen.
_STEP_SECONDS = 0.07
_FINAL_FRAME_SECONDS = 0.6
_MAX_QUEUED_FRAMES = 600  # the rest of a longer episode is not shown


class Window:
    """A resizable window that shows images and reports key presses."""

    def __init__(self, title: str) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
        try:
            import pygame
        except ImportError:
            raise UsageError(
                "A window needs pygame. Install it with: pip install 'blockstep[window]'"
            ) from None
        self._pygame = pygame
        self.closed = False
        self.held_keys: list[str] = []  # key names, in the order in which they were pressed
        try:
            pygame.display.init()
            is_headless = pygame.display.get_driver() in ("dummy", "offscreen")
        except pygame.error:
            is_headless = True
        if is_headless and not (os.environ.get("SDL_VIDEODRIVER") and pygame.display.get_init()):
            raise UsageError(
                "There is no display to open a window on. Run this on a desktop, or over ssh -X."
            )
        pygame.display.set_caption(format_path(title))

    def show_image(self, image: Frame) -> None:
        """Show `image`, scaled to fit. The first call opens the window."""
        pygame = self._pygame
        surface = pygame.image.frombuffer(image.tobytes(), (image.shape[1], len(image)), "RGB")
        if (screen := pygame.display.get_surface()) is None:
            max_rect = pygame.Rect((0, 0), pygame.display.get_desktop_sizes()[0]).scale_by(0.9)
            size = min(surface.get_size(), surface.get_rect().fit(max_rect).size)
            screen = pygame.display.set_mode(size, pygame.RESIZABLE)
        target_rect = surface.get_rect().fit(screen.get_rect())
        if target_rect.size != surface.get_size():
            surface = pygame.transform.smoothscale(surface, target_rect.size)
        screen.fill("black")
        screen.blit(surface, target_rect)
        pygame.display.flip()

    def poll_key_presses(self, timeout: float = 0) -> list[str]:
        """Return the keys pressed since the last call. Wait up to `timeout` seconds for an event."""
        pygame = self._pygame
        pressed_keys = []
        awaited_events = [pygame.event.wait(round(timeout * 1000))] if timeout >= 0.001 else []
        for event in (*awaited_events, *pygame.event.get()):
            if event.type in (pygame.KEYDOWN, pygame.KEYUP):
                name = pygame.key.name(event.key)
                self.held_keys = [key for key in self.held_keys if key != name]
                if event.type == pygame.KEYDOWN:
                    self.held_keys.append(name)
                    pressed_keys.append(name)
            self.closed |= event.type == pygame.QUIT or "escape" in pressed_keys
        return pressed_keys

    def close(self) -> None:
        self.closed = True
        self._pygame.display.quit()


class LiveViewer:
    """Displays one env's episodes at a viewable speed, and skips those that start while it is busy.

    No method blocks. After the window is closed, nothing more is drawn.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self._window = Window(f"blockstep: {task.spec.name}")
        self._episode: tuple[MiniMap, ReplayFrame] | None = None  # with its latest frame; None if skipped
        self._queue: deque[tuple[MiniMap, ReplayFrame, float]] = deque()  # with the seconds on screen
        self._next_draw_time = 0.0

    @property
    def closed(self) -> bool:
        return self._window.closed

    def start_episode(self, seed: int, reset_step: ClientStep) -> None:
        self._episode = None
        if len(self._queue) <= 1 and not self.closed:  # at most the previous episode's final frame remains
            first_frame = ReplayFrame.from_reset(reset_step)
            self._episode = create_live_minimap(self._task, seed, first_frame), first_frame
        self._draw_if_due()

    def add_step(self, client_step: ClientStep, q_values: Sequence[float] | None = None) -> None:
        """Queue a step. `q_values` are those that selected the action that produced `client_step`."""
        episode = self._episode
        self._episode = None
        if episode and len(self._queue) < _MAX_QUEUED_FRAMES:
            minimap, frame = episode
            frame = replace(frame, q_values=None if q_values is None else tuple(map(float, q_values)))
            self._queue.append((minimap, frame, _STEP_SECONDS))
            next_frame = frame.apply_step(client_step, frame.step + 1)
            if client_step.ending:
                self._queue.append((minimap, next_frame, _FINAL_FRAME_SECONDS))
            else:
                self._episode = minimap, next_frame
        self._draw_if_due()

    def close(self) -> None:
        self._window.close()

    def _draw_if_due(self) -> None:
        if self.closed or monotonic() < self._next_draw_time:
            return
        if self._queue:
            minimap, frame, seconds = self._queue.popleft()
            minimap.add_frame(frame)
            self._window.show_image(join_side_by_side(frame.image, minimap.render()))
            self._next_draw_time = monotonic() + seconds
        self._window.poll_key_presses()
        if self._window.closed:
            self.close()
