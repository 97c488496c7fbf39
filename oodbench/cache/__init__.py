"""What can be made again, shared between runs, and the keys that it is filed under."""
