"""The modules that Malmo scripts import by their top-level names.

`blockstep script` puts this directory first on PYTHONPATH, so the script's child processes also find them.
"""
