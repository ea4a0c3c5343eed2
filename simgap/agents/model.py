"""A model as the agent. Its prompt is the first message of the transcript."""

from simgap.models.responder import ModelResponder


class ModelAgent(ModelResponder):
    side = "agent"
