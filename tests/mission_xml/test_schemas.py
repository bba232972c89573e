"""Tests that the typed model accepts exactly the documents that Malmo's and MineRL's XSDs accept."""

import random

import pytest
from lxml import etree
from support.random_missions import create_random_mission, mutate_xml

from blockstep.mission_xml import names
from blockstep.mission_xml.ending import MissionEnded
from blockstep.mission_xml.messages import create_mission_init, write_mission_ended, write_mission_init
from blockstep.mission_xml.problems import MissionError
from blockstep.mission_xml.reader import parse_mission, parse_mission_node, read_tree
from blockstep.mission_xml.writer import write_mission

SCHEMA_DIRECTORIES = {"malmo": "0.37", "malmo-0.36": "0.36", "minerl": "minerl-0.4"}
XS = {"xs": "http://www.w3.org/2001/XMLSchema"}
parametrize_dialect = pytest.mark.parametrize("dialect", SCHEMA_DIRECTORIES)


@pytest.fixture(scope="module")
def schemas(shared):
    return {
        dialect: etree.XMLSchema(file=str(shared / "malmo-schemas" / directory / "MissionInit.xsd"))
        for dialect, directory in SCHEMA_DIRECTORIES.items()
    }


def get_reader_dialects(text):
    try:
        return set(read_tree(parse_mission_node(text)).dialects) & set(SCHEMA_DIRECTORIES)
    except MissionError:
        return set()


def get_schema_dialects(schemas, text):
    root = etree.fromstring(text)
    return {dialect for dialect, schema in schemas.items() if schema.validate(root)}


@parametrize_dialect
def test_written_missions_are_valid_and_cover_schema(shared, schemas, dialect):
    rng = random.Random(0)
    used_names = set()
    for index in range(80):
        mission = create_random_mission(rng, dialect, complete=index < 30)
        root = etree.fromstring(write_mission_init(create_mission_init(mission, dialect)))
        schemas[dialect].assertValid(root)
        used_names.update(
            name for node in root.iter() for name in (etree.QName(node).localname, *node.attrib)
        )
    declared_names = {
        name
        for file in ("Mission.xsd", "MissionHandlers.xsd")
        for name in etree.parse(shared / "malmo-schemas" / SCHEMA_DIRECTORIES[dialect] / file).xpath(
            "//xs:element/@ref | //xs:complexType//xs:element/@name | //xs:attribute/@name", namespaces=XS
        )
    }
    # Malmo 0.37 declares this attribute, but omits its handler from AgentHandlers.
    unreachable = {"rewardPerBlock"} if dialect == "malmo" else set()
    assert declared_names - used_names == {"DrawObjectType"} | unreachable


@parametrize_dialect
def test_defaults_match_schema(shared, dialect):
    file = shared / "malmo-schemas" / SCHEMA_DIRECTORIES[dialect] / "Mission.xsd"
    defaults_parser = etree.XMLParser(schema=etree.XMLSchema(file=str(file)), attribute_defaults=True)
    rng = random.Random(1)
    for _ in range(60):
        mission = create_random_mission(rng, dialect)
        text = write_mission(mission, dialect, one_line=True)
        with_defaults = etree.tostring(etree.fromstring(text, defaults_parser))
        assert parse_mission(with_defaults) == mission
    assert with_defaults.count(b"=") > text.count("=")


@parametrize_dialect
def test_reader_agrees_with_schema_on_mutated_missions(schemas, dialect):
    rng = random.Random(2)
    accepting_dialects = []
    for _ in range(30):
        text = write_mission(create_random_mission(rng, dialect), dialect).encode()
        for _ in range(12):
            root = etree.fromstring(text)
            mutation = mutate_xml(root, rng)
            mutated = etree.tostring(root)
            accepting_dialects.append(get_schema_dialects(schemas, mutated))
            assert get_reader_dialects(mutated) == accepting_dialects[-1], mutation
    assert 0.1 < sum(map(bool, accepting_dialects)) / len(accepting_dialects) < 0.9


def test_reader_agrees_with_schema_on_real_files_and_their_mutations(shared, schemas):
    rng = random.Random(3)
    for path in sorted([*shared.glob("missions/malmo/*.xml"), *shared.glob("missions/wild/*.xml")]):
        text = path.read_bytes().lstrip()
        assert get_reader_dialects(text) == get_schema_dialects(schemas, text), path
        for _ in range(5):
            root = etree.fromstring(text)
            mutation = mutate_xml(root, rng)
            mutated = etree.tostring(root)
            assert get_reader_dialects(mutated) == get_schema_dialects(schemas, mutated), (path, mutation)


@pytest.mark.parametrize("directory", SCHEMA_DIRECTORIES.values())
def test_names_match_schema(shared, directory):
    types = etree.parse(shared / "malmo-schemas" / directory / "Types.xsd")
    names_by_type = {"BlockType": names.BLOCKS, "ItemType": names.ITEMS, "ContainerType": names.CONTAINERS}
    names_by_type |= {"EntityTypes": names.MOBS, "NonLivingEntityTypes": names.NON_LIVING_ENTITIES}
    for type_name, model_names in (names_by_type | {"Colour": names.COLOURS, "Facing": names.FACES}).items():
        assert set(types.xpath(f"//*[@name='{type_name}']//xs:enumeration/@value", namespaces=XS)) == set(
            model_names
        )


def test_mission_ended_is_valid(shared):
    schema = etree.XMLSchema(file=str(shared / "malmo-schemas/0.37/MissionEnded.xsd"))
    for ended in (MissionEnded(), MissionEnded(description="a<b", rewards={0: 1e-7, 2: -1e22})):
        schema.assertValid(etree.fromstring(write_mission_ended(ended, {"VIDEO": 3}).encode()))
