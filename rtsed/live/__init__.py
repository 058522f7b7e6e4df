"""Listening for months: reopening sources, keeping time, and feeding the sinks."""
