"""A software rasteriser for first-person frames: meshing, projection, tiled rasterisation, then shading."""
