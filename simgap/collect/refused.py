"""A request that the study does not carry out."""

from fastapi import HTTPException


class Refused(HTTPException):
    """A status, and a message for the participant."""
