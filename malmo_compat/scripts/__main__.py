"""The entry point of the process that runs a script."""

from blockstep.malmo_compat.scripts.runner import main

main()
