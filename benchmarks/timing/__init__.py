"""Timing a served bundle. Never imports torch."""
