"""Child processes: a common handle interface, a supervisor that restarts them, and a parent monitor."""
