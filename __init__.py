"""Reinforcement learning in Minecraft, in lock-step. Importing this package registers its Gymnasium envs."""

from blockstep.registration import register_envs
from blockstep.utils.import_hooks import call_after_import

# Gymnasium is slow to import and some commands never use it, so registration waits for its first import.
call_after_import("gymnasium", register_envs)
