"""What a table or a folder says about each image: its label, mask and box."""
