"""Estimators: plain functions from arrays to numbers."""
