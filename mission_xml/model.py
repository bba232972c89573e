"""The typed mission model. The handler classes are in `elements`."""

from collections.abc import Callable, Iterable
from dataclasses import field, replace
from typing import Annotated, Any, Literal, Self, TypeVar

from blockstep.mission_xml.dialects import Dialect
from blockstep.mission_xml.elements import commands, observations, rewards  # noqa: F401  (registers the agent handlers)
from blockstep.mission_xml.elements.base import (
    ALL_DIALECTS,
    MINERL_0_4,
    AgentHandler,
    Between,
    Child,
    Distinct,
    Double,
    Element,
    Long,
    MineRL,
    MineRL1,
    OnlyIn,
    Required,
    WrappedIn,
    XmlName,
)
from blockstep.mission_xml.elements.common import Colour, ItemName, MobName, Pos, Variant
from blockstep.mission_xml.elements.decorators import Decorator
from blockstep.mission_xml.elements.quits import (
    AgentQuitFromTimeUp,
    ServerQuitFromTimeUp,
    ServerQuitWhenAnyAgentFinishes,
)
from blockstep.mission_xml.elements.world import (
    BiomeGenerator,
    DefaultWorldGenerator,
    FileWorldGenerator,
    FlatWorldGenerator,
)

GAME_MS_PER_TICK = 50

HandlerT = TypeVar("HandlerT", bound=Element)
Generator = FlatWorldGenerator | DefaultWorldGenerator | BiomeGenerator | FileWorldGenerator
ServerQuit = ServerQuitFromTimeUp | ServerQuitWhenAnyAgentFinishes
PositiveInt = Annotated[int, Between(1)]


class About(Element, ordered=True):
    summary: Required[Child[str]] = ""
    description: Child[str | None] = None


class ModSettings(Element):
    ms_per_tick: Child[PositiveInt | None] = None
    frame_skip: MineRL[Child[PositiveInt | None]] = None
    prioritise_offscreen_rendering: Child[bool | None] = None


class Time(Element):
    start_time: Child[Annotated[int, Between(0, 23999)] | None] = None  # ticks since dawn
    allow_passage_of_time: Child[bool] = True


class ServerInitialConditions(Element):
    time: Time | None = None
    weather: Child[Literal["normal", "clear", "rain", "thunder"]] = "normal"
    allow_spawning: Child[bool] = False
    allowed_mobs: Child[tuple[MobName, ...] | None] = None
    remote_server: MineRL1[Child[str | None]] = None


class HumanInteraction(Element):
    port: Child[str]
    max_players: Required[Child[int]] = 1


class ServerHandlers(Element, ordered=True):
    generator: Required[Generator] = FlatWorldGenerator()
    decorators: tuple[Decorator, ...] = ()
    quits: tuple[ServerQuit, ...] = ()


class ServerSection(Element, ordered=True):
    human_interaction: MineRL[HumanInteraction | None] = None
    initial_conditions: ServerInitialConditions = ServerInitialConditions()
    handlers: Required[ServerHandlers] = ServerHandlers()


class Placement(Pos):
    yaw: Annotated[float, Between(-360, 360)] = 0
    pitch: Annotated[float, Between(-90, 90)] = 0


class InventoryObject(Element):
    slot: Annotated[int, Between(0, 363), OnlyIn(MINERL_0_4, lambda slot: slot > 39)]
    type: ItemName
    metadata: Required[Annotated[int, Between(0, 15), OnlyIn(MINERL_0_4)]] = 0
    variant: Variant | None = None
    colour: Colour | None = None
    quantity: Annotated[int, Between(1, 64)] = 1


class InventoryItem(InventoryObject):
    pass


class InventoryBlock(InventoryObject):
    pass


Inventory = tuple[InventoryObject | InventoryItem | InventoryBlock, ...]


class NearPlayer(Element):
    name: Child[str]
    min_distance: Child[Double]
    max_distance: Child[Double]
    max_vert_distance: Child[Double]
    looking_at: Child[bool]


class StartingHealth(Element):
    health: Double | None = None
    max_health: Double = 20


class StartingFood(Element):
    food: int = 20
    food_saturation: Double | None = None


class AgentStart(Element):
    placement: Placement | None = None
    inventory: Annotated[Inventory | None, WrappedIn("Inventory")] = None
    ender_box_inventory: Annotated[Inventory | None, WrappedIn("EnderBoxInventory")] = None

    break_speed_multiplier: MineRL[Child[Double]] = 1
    near_player: MineRL[NearPlayer | None] = None
    starting_health: MineRL[StartingHealth | None] = None
    starting_food: MineRL[StartingFood | None] = None

    preferred_spawn_biome: MineRL1[Child[str | None]] = None
    spawn_in_village: MineRL1[Child[bool]] = False
    done_on_death: MineRL1[Child[bool]] = False
    velocity: MineRL1[Child[Pos | None]] = None
    low_level_inputs: MineRL1[Child[bool]] = False
    gui_scale: MineRL1[Child[Double | None]] = None
    gamma_setting: MineRL1[Child[Double | None]] = None
    fov_setting: Annotated[MineRL1[Child[Double | None]], XmlName("FOVSetting")] = None
    load_world_file: MineRL1[Child[str | None]] = None
    world_seed: MineRL1[Child[Long | None]] = None
    bonus_chest: MineRL1[Child[bool]] = False
    generate_features: MineRL1[Child[bool]] = True
    enable_recorder: MineRL1[Child[bool]] = False
    fake_cursor_size: MineRL1[Child[int]] = 0
    multiplayer_username: MineRL1[Child[str | None]] = None


class AgentSection(Element, ordered=True):
    mode: Literal["Survival", "Creative", "Adventure", "Spectator"] = "Survival"
    name: Required[Child[str]] = "Agent"
    start: Required[AgentStart] = AgentStart()
    handlers: Required[Annotated[Distinct[tuple[AgentHandler, ...]], WrappedIn("AgentHandlers")]] = ()


class Mission(Element, ordered=True):
    """The root element: an immutable, hashable tree that mirrors the mission XML."""

    schema_version: Annotated[str | None, XmlName("SchemaVersion")] = None
    about: Required[About] = About()
    mod_settings: ModSettings = ModSettings()
    server: Required[ServerSection] = ServerSection()
    agents: tuple[AgentSection, ...]
    # The dialects that accept the source text. Spellings such as `sparse` are not otherwise preserved.
    source_dialects: frozenset[Dialect] = field(default=ALL_DIALECTS, compare=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mission) and self._get_content() == other._get_content()

    def __hash__(self) -> int:
        return hash(self._get_content())

    def _get_content(self) -> tuple[object, ...]:
        return self.schema_version, self.about, self.mod_settings, self.server, self.agents

    @property
    def agent(self) -> AgentSection:
        """The first agent's section."""
        return self.agents[0]

    @property
    def generator(self) -> Generator:
        return self.server.handlers.generator

    @property
    def decorators(self) -> tuple[Decorator, ...]:
        return self.server.handlers.decorators

    @property
    def ms_per_tick(self) -> int:
        """The wall-clock duration of a tick. Time limits always count `GAME_MS_PER_TICK` per tick."""
        return self.mod_settings.ms_per_tick or GAME_MS_PER_TICK

    @property
    def time_limit_ms(self) -> float | None:
        """The shortest of the server's and the first agent's time limits, or None if there is none."""
        limits_ms = [handler.time_limit_ms for handler in self.find_all(ServerQuitFromTimeUp)]
        limits_ms += [handler.time_limit_ms for handler in self.find_all(AgentQuitFromTimeUp)]
        return min(limits_ms, default=None)

    def find_all(self, handler_type: type[HandlerT]) -> tuple[HandlerT, ...]:
        """Return the server's and the first agent's handlers of `handler_type`, in document order."""
        handlers = (self.generator, *self.decorators, *self.server.handlers.quits, *self.agent.handlers)
        return tuple(handler for handler in handlers if isinstance(handler, handler_type))

    def find(self, handler_type: type[HandlerT]) -> HandlerT | None:
        """Return the first handler of `handler_type`, or None."""
        return next(iter(self.find_all(handler_type)), None)

    def with_agent(self, **changes: Any) -> Self:
        """Return a copy in which `changes` replace fields of the first agent's section."""
        return replace(self, agents=(replace(self.agent, **changes), *self.agents[1:]))

    def with_handlers(self, handlers: Iterable[AgentHandler]) -> Self:
        """Return a copy in which `handlers` replace all of the first agent's handlers."""
        return self.with_agent(handlers=tuple(handlers))

    def with_server_handlers(self, **changes: Any) -> Self:
        """Return a copy in which `changes` replace the server's `generator`, `decorators` or `quits`."""
        return replace(self, server=replace(self.server, handlers=replace(self.server.handlers, **changes)))

    def map_handlers(self, transform: Callable[[Any], Any]) -> Self:
        """Return a copy with `transform` applied to each decorator, server quit and first-agent handler."""
        return self.with_server_handlers(
            decorators=tuple(map(transform, self.decorators)),
            quits=tuple(map(transform, self.server.handlers.quits)),
        ).with_handlers(map(transform, self.agent.handlers))
