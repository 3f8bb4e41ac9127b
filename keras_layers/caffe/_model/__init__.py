"""Tries a net, reports on it and builds its model."""
