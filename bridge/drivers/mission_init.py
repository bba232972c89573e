"""The MissionInit request with which both drivers start a mission."""

from dataclasses import replace

from blockstep.mission_xml.dialects import Dialect
from blockstep.mission_xml.messages import MissionInit, create_mission_init
from blockstep.mission_xml.model import Mission
from blockstep.utils.caching import cache_last_call

# Serialising a mission is slow, and consecutive episodes often share one.
_create_cached_init = cache_last_call(create_mission_init)


def create_experiment_init(mission: Mission, dialect: Dialect, experiment_id: str) -> MissionInit:
    """Return the request that starts `mission`, written in `dialect`, under `experiment_id`."""
    return replace(_create_cached_init(mission, dialect), experiment_uid=experiment_id)
