"""Draws the figures of a leaderboard."""
