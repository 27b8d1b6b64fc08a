"""Talking to a running service."""

from .remote import RemoteDriver, connect

__all__ = ["RemoteDriver", "connect"]
