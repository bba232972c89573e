"""The version of the engine's rules, which is stored in every recording."""

# Increment this with any change after which the same seed and commands produce a different episode.
ENGINE_VERSION = 2
LEGACY_ENGINE_VERSION = 1  # assumed for recordings that store no version
