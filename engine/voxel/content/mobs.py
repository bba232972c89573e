"""Entity types, and the initial state of each."""

from functools import cache

import numpy as np

from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import ANIMAL, DROP, MONSTER, NON_LIVING, PLAYER
from blockstep.engine.voxel.content.items import get_item_code
from blockstep.engine.voxel.state import ENTITY
from blockstep.mission_xml.names import MOBS, NON_LIVING_ENTITIES

ENTITY_NAMES = ("Player", "Item", *MOBS, *NON_LIVING_ENTITIES)  # by an entity's `code`, except for a drop

# The columns are name, width, height, health, speed, attack damage and loot (`item*max_count`), then any
# boolean fields of ENTITY. A mob with attack damage is a monster, and all monsters use melee attacks.
_ROWS = """
Player .6 1.8 20 .1 0 -; Item .25 .25 5 0 0 -; Zombie .6 1.95 20 .23 3 rotten_flesh*2 undead;
ZombieVillager .6 1.95 20 .23 3 rotten_flesh*2 undead; Husk .6 1.95 20 .23 3 rotten_flesh*2;
PigZombie .6 1.95 20 .23 5 rotten_flesh neutral fireproof; Skeleton .6 1.99 20 .25 2 bone*2 undead;
Stray .6 1.99 20 .25 2 bone*2 undead; WitherSkeleton .7 2.4 20 .25 4 coal fireproof;
Creeper .6 1.7 20 .25 3 gunpowder*2; Spider 1.4 .9 16 .3 2 string*2; CaveSpider .7 .5 12 .3 2 string*2;
Enderman .6 2.9 40 .3 7 ender_pearl neutral; Silverfish .4 .3 8 .25 1 -; Endermite .4 .3 8 .25 2 -;
Slime .51 .51 1 .2 0 slime_ball*2; LavaSlime .51 .51 1 .2 3 - fireproof; Witch .6 1.95 26 .25 3 stick*2;
Blaze .6 1.8 20 .23 6 blaze_rod fireproof; Ghast 4 4 10 .2 0 ghast_tear fireproof no_gravity;
Vex .4 .8 14 .3 4 - no_gravity; Bat .5 .9 6 .3 0 - no_gravity; EvocationIllager .6 1.95 24 .3 6 emerald;
VindicationIllager .6 1.95 24 .35 5 emerald; Giant 3.6 10.8 100 0 0 -; Shulker 1 1 30 0 4 shulker_shell;
Guardian .85 .85 30 .1 6 prismarine_shard*2; ElderGuardian 2 2 80 .1 8 prismarine_shard*2;
EnderDragon 16 8 200 0 0 - fireproof no_gravity; WitherBoss .9 3.5 300 .3 8 nether_star fireproof;
Pig .9 .9 10 .25 0 porkchop*3; Sheep .9 1.3 8 .23 0 mutton*2; Cow .9 1.4 10 .2 0 beef*3;
MushroomCow .9 1.4 10 .2 0 beef*3; Chicken .4 .7 4 .25 0 chicken; Rabbit .4 .5 3 .3 0 rabbit;
Squid .8 .8 10 .1 0 dye*3; Wolf .6 .85 8 .3 2 - neutral; Ozelot .6 .7 10 .3 0 -; Villager .6 1.95 20 .3 0 -;
PolarBear 1.3 1.4 30 .25 6 fish*2 neutral; SnowMan .7 1.9 4 .2 0 snowball*15;
Llama .9 1.87 22 .17 0 leather*2; VillagerGolem 1.4 2.7 100 .25 14 iron_ingot*5 neutral;
Horse 1.4 1.6 22 .2 0 leather*2; Donkey 1.4 1.6 22 .17 0 leather*2; Mule 1.4 1.6 22 .17 0 leather*2;
SkeletonHorse 1.4 1.6 15 .2 0 bone*2; ZombieHorse 1.4 1.6 15 .2 0 rotten_flesh*2;
Boat 1.375 .5625 4 0 0 boat; ArmorStand .5 1.975 20 0 0 armor_stand
"""
_ROWS_BY_NAME = {name: columns for name, *columns in map(str.split, _ROWS.split(";"))}
_DEFAULT_ROW = [".98", ".7", "4", "0", "0", "-"]  # that of a minecart


@cache
def get_entity_template(name: str) -> Record:
    """Return an array of one ENTITY in the initial state of `name`. It is shared: copy it before writing."""
    width, height, health, speed, damage, loot, *flags = _ROWS_BY_NAME.get(name, _DEFAULT_ROW)
    entity = np.zeros(1, ENTITY)
    mob_kind = NON_LIVING if name in NON_LIVING_ENTITIES else MONSTER if float(damage) else ANIMAL
    entity["kind"] = {"Player": PLAYER, "Item": DROP}.get(name, mob_kind)
    entity["code"] = ENTITY_NAMES.index(name)
    entity["radius"] = np.float32(width) / 2
    entity["height"] = np.float32(height)
    entity["health"] = float(health)
    entity["speed"] = float(speed)
    entity["attack_damage"] = float(damage)
    entity["air"] = 300  # ticks
    if loot != "-":
        item, _, max_count = loot.partition("*")
        entity["loot"] = get_item_code(item)
        entity["count"] = int(max_count or 1)
    for flag in flags:
        entity[flag] = True
    return entity
