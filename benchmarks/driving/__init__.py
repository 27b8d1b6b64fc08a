"""Scoring a served bundle in closed loop. Never imports torch."""
