"""`oodbench.load`: gives a verdict on an image with a bundle."""
