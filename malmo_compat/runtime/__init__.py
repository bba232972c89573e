"""The real-time and virtual clocks that scripts run on."""
