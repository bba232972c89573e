"""The element classes of a mission. The reader, the writer and the diagnostics share these declarations."""
