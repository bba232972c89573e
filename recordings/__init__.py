"""Episode recordings in Malmo's .tgz format: reading, writing, CSV export and plots."""
