"""In-memory translation of Python 2 scripts, and the runtime support that translated code needs."""
