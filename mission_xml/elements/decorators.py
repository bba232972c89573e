"""World decorators that generate or animate structures procedurally."""

from typing import Annotated, Literal

from blockstep.mission_xml.elements.base import (
    MINERL,
    MINERL_0_4,
    SINCE_0_37,
    Between,
    Child,
    Double,
    Element,
    Matching,
    OnlyIn,
    Required,
    Text,
)
from blockstep.mission_xml.elements.common import (
    AddQuitProducer,
    BlockName,
    BlockSpec,
    Bounds,
    Colour,
    ItemSpec,
    NonNegativeInt,
    Pos,
    Seed,
    Variant,
)
from blockstep.mission_xml.elements.world import BlockState, DrawingDecorator


class Probability(Element):
    value: Text[float]
    variance: float = 0


class BlockChoice(Element):
    """Candidates from which one type, one variant and one colour are sampled."""

    type: tuple[BlockName, ...] = ()
    variant: tuple[Variant, ...] = ()
    colour: tuple[Colour, ...] = ()


class MazeBlock(BlockChoice):
    height: int = 1
    height_variance: int = 0


class MazeTerminus(MazeBlock):
    fixed_to_edge: bool = False


class Origin(Element):
    x_origin: int = 0
    y_origin: int = 55
    z_origin: int = 0


class MazeSizeAndPosition(Origin):
    width: int = 10
    length: int = 10
    height: int = 100
    scale: int = 1


class WaypointBlock(MazeBlock):
    pass


class WaypointItem(ItemSpec):
    pass


class Waypoints(Element):
    quantity: int
    waypoint: WaypointBlock | WaypointItem


class AddNavigationObservations(Element):
    pass


class MazeDecorator(Element):
    seed: Child[Seed]
    material_seed: Child[Seed | None] = None
    allow_diagonal_movement: Required[Child[bool]] = False
    size_and_position: Child[MazeSizeAndPosition]
    start_block: Child[MazeTerminus]
    end_block: Child[MazeTerminus]
    path_block: Child[MazeBlock]
    floor_block: Child[MazeBlock]
    gap_block: Child[MazeBlock]
    optimal_path_block: Child[MazeBlock | None] = None
    subgoal_block: Child[MazeBlock | None] = None
    waypoints: Waypoints | None = None
    gap_probability: Child[Probability]
    add_quit_producer: AddQuitProducer | None = None
    add_navigation_observations: AddNavigationObservations | None = None


Fraction = Annotated[Double, Between(0, 1)]
BuildingSize = Annotated[int, Between(7, 50)]


class Complexity(Element, tag="complexity", ordered=True, camel_case=True):
    building: Child[Fraction]
    path: Child[Fraction]
    division: Child[Fraction]
    obstacle: Child[Fraction]
    hint: Child[Fraction]


class Divisions(Element, camel_case=True):
    south_north: Child[NonNegativeInt]
    east_west: Child[NonNegativeInt]
    above_below: Child[NonNegativeInt]


class HorizontalObstacles(Element, camel_case=True):
    gap: Child[NonNegativeInt]
    bridge: Child[NonNegativeInt]
    door: Child[NonNegativeInt]
    puzzle: Child[NonNegativeInt]
    jump: Child[NonNegativeInt]


class VerticalObstacles(Element, camel_case=True):
    stairs: Child[NonNegativeInt]
    ladder: Child[NonNegativeInt]
    jump: Child[NonNegativeInt]


class Specification(Element, tag="specification", ordered=True, camel_case=True):
    width: Child[BuildingSize]
    height: Child[BuildingSize]
    length: Child[BuildingSize]
    path_length: Child[NonNegativeInt]
    divisions: Child[Divisions]
    horizontal_obstacles: Child[HorizontalObstacles]
    vertical_obstacles: Child[VerticalObstacles]
    hint_likelihood: Child[Fraction]


class ClassroomDecorator(Element):
    design: Complexity | Specification
    seed: str | None = None
    palette: Literal["default", "random", "dungeon", "pyramid", "igloo"] | None = None


class SnakeBlock(BlockChoice):
    lifetime: int = 1
    lifetime_variance: int = 0


class SnakeSizeAndPosition(Origin):
    y_min: int = 32
    y_max: int = 250


class SnakeDecorator(Element):
    seed: Child[Seed]
    material_seed: Child[Seed | None] = None
    fresh_block: Child[SnakeBlock]
    stale_block: Child[SnakeBlock]
    gap_probability: Child[Probability]
    stairs_probability: Child[Probability]
    turn_probability: Child[Probability]
    size_and_position: Child[SnakeSizeAndPosition]
    speed_in_ticks: Required[Child[int]] = 6
    max_length: Required[Child[int]] = 30
    max_stair_length: Required[Child[int]] = 20


class MovingTargetDecorator(Element):
    arena_bounds: Child[Bounds]
    start_pos: Child[Pos]
    seed: Child[Seed]
    update_speed: Child[Annotated[str, Matching("turnbased|[0-9]+", "a number of ticks or 'turnbased'")]]
    permeable_blocks: Child[BlockSpec]
    block_type: Child[BlockState]
    requires_air_above: bool = True


class Parametric(Element, camel_case=True):
    """A motion in which each coordinate is a formula in the frame index `t`."""

    x: Child[str]
    y: Child[str]
    z: Child[str]
    seed: Seed | None = None


class Linear(Element):
    canvas_bounds: Child[Bounds]
    initial_pos: Child[Pos]
    initial_velocity: Child[Pos]


class AnimationDecorator(Element, ordered=True):
    motion: Parametric | Linear
    drawing: DrawingDecorator
    ticks_per_update: int = 1

    def get_period(self) -> int:
        """Return the number of ticks between two updates. Malmo counts each idle tick twice."""
        return max(self.ticks_per_update, 0) // 2 + 1


class BuildBattleDecorator(Element):
    goal_structure_bounds: Child[Bounds]
    player_structure_bounds: Child[Bounds]
    block_type_on_correct_placement: Child[BlockState | None] = None
    block_type_on_incorrect_placement: Child[BlockState | None] = None


Surface = Annotated[
    Literal["sphere", "circle", "surface", "fixed_surface"],
    OnlyIn(MINERL, lambda placement: placement == "fixed_surface"),
]


class PlacementOptions(Element, camel_case=True):
    origin: Child[Pos | None] = None
    placement: Child[Surface | None] = None
    randomized_radius: Child[bool] = False
    min_randomized_radius: Child[float] = 10
    max_randomized_radius: Child[float] = 64


class RandomPlacement(PlacementOptions):
    min_radius: Child[float]
    max_radius: Child[float]
    block: Child[BlockName]


class NavigationDecorator(Element, dialects=SINCE_0_37, camel_case=True):
    random_placement_properties: Child[RandomPlacement]
    randomize_compass_location: Child[bool]
    min_randomized_distance: Child[float] = 0
    max_randomized_distance: Child[float] = 8


class MarkingDecorator(PlacementOptions, dialects=MINERL):
    block1: Child[BlockName]
    block2: Child[BlockName]


class RandomizedStartDecorator(Element, dialects=MINERL):
    test: str = ""


class VillageSpawnDecorator(Element, dialects=MINERL_0_4):
    test: str = ""


Decorator = (
    DrawingDecorator
    | AnimationDecorator
    | MazeDecorator
    | ClassroomDecorator
    | SnakeDecorator
    | MovingTargetDecorator
    | BuildBattleDecorator
    | NavigationDecorator
    | MarkingDecorator
    | RandomizedStartDecorator
    | VillageSpawnDecorator
)
