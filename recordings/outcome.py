"""The success of a recorded episode."""

from blockstep.engine.version import LEGACY_ENGINE_VERSION
from blockstep.recordings.reader import Recording


def get_success(recording: Recording) -> bool | None:
    """Return the stored success, or else derive it from the mission. Return None if it is unknown."""
    if provenance := recording.provenance:
        if provenance.fault:
            return None
        if provenance.success is None:  # the episode was interrupted
            return False
        # For a mission file, engine version 1 stored any ending with a positive reward as a success.
        if provenance.task.xml is None or provenance.engine_version != LEGACY_ENGINE_VERSION:
            return provenance.success
    if not recording.mission_init or (recording.problems and not recording.ending):
        return None
    from blockstep.recordings.mission_outcome import derive_success  # slow: imports the typed model

    return derive_success(recording)
