"""A mission XML file as a task, with actions and state features that are derived from the mission."""
