"""Creation of a task's envs on the engine or on clients, and the Gymnasium entry points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from blockstep.bridge.clients import EMBEDDED, create_client, parse_client_url
from blockstep.bridge.pool import ClientVectorEnv
from blockstep.errors import UsageError
from blockstep.tasks.client import Client, RenderingClient
from blockstep.tasks.registry import build_task, find_task
from blockstep.tasks.task import VIDEO_SIZE, BaseTask, TaskEnv, TaskVectorEnv


@dataclass(frozen=True, slots=True)
class _UrlEndpoint:
    """The `ClientEndpoint` for a client URL."""

    url: str

    @property
    def address(self) -> tuple[str, str, int]:
        return parse_client_url(self.url)

    def connect(self) -> Client:
        return create_client(self.url)


def uses_engine(clients: Sequence[str]) -> bool:
    """Return whether all `clients` are the embedded engine. No clients also means the engine."""
    return set(clients) <= {EMBEDDED}


def require_distinct_clients(clients: Sequence[str]) -> None:
    """Raise UsageError if a client's URL occurs more than once."""
    for url in set(clients) - {EMBEDDED}:
        if clients.count(url) > 1:
            raise UsageError(f"{url} is passed twice, but a client runs one mission at a time. Pass it once.")


def open_envs(task: BaseTask, clients: Sequence[str], num_envs: int, video: bool = False) -> TaskVectorEnv:
    """Create `num_envs` envs on the engine, or one per client. With `video`, client steps have frames."""
    if uses_engine(clients):
        if not video or task.observes_frames:
            return task.vector_env(num_envs)
        clients = [EMBEDDED] * num_envs
    require_distinct_clients(clients)
    return ClientVectorEnv([open_env(task, url, VIDEO_SIZE if video else None) for url in clients], clients)


def open_env(task: BaseTask, url: str, video_size: tuple[int, int] | None = None) -> TaskEnv:
    """Create one env on the client at `url`. With `video_size`, its client steps have frames."""
    if video_size:
        task = task.as_minecraft_task()
    if url == EMBEDDED and (not video_size or task.observes_frames):
        env = task.single_env()
    else:
        env = task.connect_env(_UrlEndpoint(url))
    env.frame_size = video_size
    return env


def make_env(
    task: str | None, client: str = EMBEDDED, render_mode: str | None = None, **options: Any
) -> TaskEnv:
    """Create a single env. This is the entry point of `gymnasium.make`."""
    built_task = _build_task_from_keywords(task, **options)
    video_size = VIDEO_SIZE if _needs_video(built_task, [client], render_mode) else None
    env = open_env(built_task, client, video_size)
    _set_render_mode(env, render_mode)
    return env


def make_vector_env(
    task: str | None,
    num_envs: int,
    client: str | Sequence[str] = EMBEDDED,
    render_mode: str | None = None,
    **options: Any,
) -> TaskVectorEnv:
    """Create a vector env. This is the entry point of `gymnasium.make_vec`."""
    if "max_episode_steps" in options:
        raise UsageError('The native vector env has no max_episode_steps. Add vectorization_mode="sync".')
    clients = [client] if isinstance(client, str) else list(client)
    if not uses_engine(clients) and len(clients) != num_envs:
        raise UsageError(
            f"{num_envs} envs need {num_envs} clients, got {len(clients)}. Pass a list as client=."
        )
    built_task = _build_task_from_keywords(task, **options)
    envs = open_envs(built_task, clients, num_envs, video=_needs_video(built_task, clients, render_mode))
    _set_render_mode(envs, render_mode)
    return envs


make_env.metadata = TaskEnv.metadata  # type: ignore[attr-defined]  # Gymnasium checks render_mode against it


def _needs_video(task: BaseTask, clients: Sequence[str], render_mode: str | None) -> bool:
    """Return whether every step must produce a frame, because `render` cannot ask for one later."""
    return bool(render_mode) and not (uses_engine(clients) and task.supports_lazy_rendering)


def _set_render_mode(env: TaskEnv | TaskVectorEnv, render_mode: str | None) -> None:
    env.render_mode = render_mode
    if render_mode:
        env.enable_rendering(_open_engine_client)


def _open_engine_client() -> RenderingClient:
    # Imported on first use, so that a grid env loads the voxel engine only when it renders.
    from blockstep.bridge.embedded import EmbeddedClient

    return EmbeddedClient()


def _build_task_from_keywords(
    task: str | None, xml: str | PathLike[str] | None = None, encoding: str | None = None, **options: Any
) -> BaseTask:
    if (task is None) == (xml is None):
        raise UsageError(
            "blockstep/Mission-v0 requires xml=FILE.xml, and blockstep/Task-v0 requires task=FILE.py. "
            "The other ids accept neither."
        )
    if str(xml).lstrip().startswith("<"):
        raise UsageError("xml= takes a file's path, not its text. Save the mission to a file.")
    if encoding and xml is None:
        raise UsageError("Only blockstep/Mission-v0 takes encoding=. Remove it.")
    built_task = find_task(str(task or xml), options)
    return build_task(replace(built_task.spec, encoding=encoding)) if encoding else built_task
