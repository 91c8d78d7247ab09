"""Describing and drawing schedules."""
