"""Fitted models as files of arrays and JSON."""
