"""From an image file to an array: reading, scaling, framing, masks and tiles."""
