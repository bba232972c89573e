"""Fuzzes the mission reader, checker and writer, and plays each mission that they accept."""

import random
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from fuzz.mutation import mutate_bytes
from lxml import etree
from support.missions import create_drawing, create_mission_xml, draw_cuboid
from support.random_missions import TEXTS, MissionGenerator, mutate_xml

from blockstep.errors import UsageError
from blockstep.mission_xml.check import check_source
from blockstep.mission_xml.diagnostics.engine_support import find_problems
from blockstep.mission_xml.model import AgentSection, Mission, ServerHandlers
from blockstep.mission_xml.reader import parse_mission
from blockstep.mission_xml.syntax.layout import get_element_layout, iter_elements
from blockstep.mission_xml.writer import write_mission
from blockstep.tasks.registry import find_task

TESTS_DIRECTORY = Path(__file__).parents[1]
EXTREME_NUMBERS = (
    255,
    256,
    1000,
    32_768,
    100_000,
    29_999_999,
    30_000_000,
    2**31 - 1,
    2**63 - 1,
    1e-9,
    1e39,
    1e308,
)
GENERATOR_STRINGS = (
    "3;7,2*3,2;1;",
    "3;7,255*1;1;",
    "3;0;",
    "3;7,3*11;2;village",
    "2;7,3x9",
    "3;-5*7,12;-1;decoration",
)
FORMULAS = ("t", "1/0", "0/0", "5+3*sin(t/9)", "9^9^9*t", "-t*99999999", "rand%0", "asin(9)", "(", "4.5")
FLAT_MISSION = create_mission_xml(
    create_drawing(draw_cuboid("stone", -2, 3, -2, 6, 3, 6), draw_cuboid("lava", 3, 3, 3, 3, 3, 4)),
    '<Placement x="0.5" y="4" z="0.5"/>',
    "<ObservationFromFullStats/><%sMovementCommands/>",
)


class MissionMutator(MissionGenerator):
    """Most numbers are small, so that objects interact and stay within the limits. The rest are extreme."""

    pattern_candidates = (
        *MissionGenerator.pattern_candidates,
        "0",
        "1",
        "9" * 19,
        "9" * 5000,
        "000000",
        "XPos",
        "a:b",
    )

    def generate_number(self, value_type):
        rng = self.rng
        if rng.random() < 0.06:
            number = rng.choice(EXTREME_NUMBERS) * rng.choice([1, 1, -1])
        else:
            number = rng.choice(
                [0, 1, 4, rng.randint(-3, 12), rng.randint(1, 40), round(rng.uniform(-1, 6), 2)]
            )
        return value_type.python_type(
            min(max(value_type.python_type(number), value_type.low), value_type.high)
        )

    def generate_text(self, field):
        if field.field_name == "generator_string":
            return self.rng.choice(GENERATOR_STRINGS)
        return self.rng.choice(
            FORMULAS if field.field_name in ("x", "y", "z") else [*TEXTS, *FORMULAS[:3], "Ada"]
        )

    def mutate_mission(self, mission):
        """Return `mission` with one field regenerated, or with one more child."""
        elements = list(iter_elements(mission))
        containers = [element for element in elements if isinstance(element, AgentSection | ServerHandlers)]
        return self._mutate_element(
            mission, Mission, self.rng.choice(containers if self.rng.random() < 0.5 else elements)
        )

    def _mutate_element(self, element, parent, target):
        element_type = type(element)
        fields = [
            field for field in get_element_layout(element_type).fields if self.dialect in field.dialects
        ]
        if element is target:
            if not (
                fields := [
                    field for field in fields if field.field_name != "agents" or self.rng.random() < 0.1
                ]
            ):
                return element
            field = self.rng.choices(fields, [8 if field.is_repeated else 1 for field in fields])[0]
            value = self.generate_field(field, element_type, parent)
            if field.is_repeated and field.element_types:
                old_children = getattr(element, field.field_name) or ()
                kept_children = [
                    child
                    for child in old_children
                    if not field.is_distinct or type(child) is not type(value[0])
                ]
                value = (*kept_children, value[0])
            return replace(element, **{field.field_name: value})
        for field in get_element_layout(element_type).element_fields:
            if (children := getattr(element, field.field_name)) and field.is_repeated:
                children = tuple(self._mutate_element(child, element_type, target) for child in children)
            elif children:
                children = self._mutate_element(children, element_type, target)
            element = replace(element, **{field.field_name: children})
        return element


@cache
def _load_seed_corpus():
    sources = [
        FLAT_MISSION % "Discrete",
        FLAT_MISSION % "Continuous",
        (TESTS_DIRECTORY / "orchard.xml").read_bytes(),
    ]
    shared_paths = sorted((TESTS_DIRECTORY.parents[1] / "shared" / "missions").rglob("*.xml"))
    builtin_missions, shared_reports = (
        map(check_source, sources),
        (check_source(path.read_bytes()) for path in shared_paths),
    )
    builtin_missions = [
        (report.mission, dialect) for report in builtin_missions for dialect in report.dialects
    ]
    return builtin_missions, [
        (report.mission, report.dialects[0])
        for report in shared_reports
        if report.engine_support != "unsupported"
    ] or builtin_missions


def generate_mission(rng):
    """Return a valid mission that the engine probably supports, and its dialect."""
    mission, dialect = rng.choice(_load_seed_corpus()[rng.random() < 0.2])
    mutator = MissionMutator(rng, dialect)
    for _ in range(rng.choice([1, 2, 4, 8])):
        mutated = mutator.mutate_mission(mission)
        if rng.random() < 0.25 or all(
            problem.severity != "unsupported" for problem in find_problems(mutated, {})
        ):
            mission = mutated
    return mission, dialect


def maybe_mutate_xml(xml, rng):
    """Return `xml`, mutated with a probability of 0.35."""
    if (sample := rng.random()) < 0.15:
        root = etree.fromstring(xml)
        mutate_xml(root, rng)
        return etree.tostring(root)
    return mutate_bytes(xml, rng) if sample < 0.35 else xml


def generate_input(rng):
    xml = write_mission(*generate_mission(rng))
    if rng.random() < 0.02:
        encoding = rng.choice(
            ["utf-16", "utf-16-le", "utf-32", "utf-7", "latin-1", "cp037", "shift_jis", "idna"]
        )
        return mutate_bytes(
            xml.replace("UTF-8", encoding).encode(encoding.replace("idna", "ascii"), "replace"), rng
        )
    return maybe_mutate_xml(xml.encode(), rng)


@contextmanager
def open_target(directory):
    yield lambda data: _run_input(data, directory / "mission.xml")


def _run_input(data, path):
    report = check_source(data)
    assert all("\n" not in str(problem) for problem in report.problems + report.notes)
    if not report.is_valid:
        return "invalid"
    assert parse_mission(write_mission(report.mission, report.dialects[0])) == report.mission
    path.write_bytes(data)
    rng = random.Random(data)
    options = {"observe": "pixels", "frame": "32x24"} if rng.random() < 0.25 else {}
    with suppress(UsageError):
        task = find_task(str(path), options)
        envs = task.vector_env(2)
        envs.reset(seed=rng.randrange(100))
        for _ in range(40):
            actions = np.array([rng.randrange(task.action_space.n) for _ in range(2)])
            observations, rewards, *_ = envs.step(actions)
            assert np.isfinite(rewards).all()
        assert observations in envs.observation_space
        envs.get_client_step(0)
        return "played"
    return "rejected"
