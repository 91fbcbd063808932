"""For a coding agent that is put together but never asked anything."""

from assay.core.events import Emit
from assay.core.model import Model, Reply, Request
from assay.errors import ModelError


class NoModel(Model):
    async def reply(self, request: Request, emit: Emit) -> Reply:
        raise ModelError("This command has no model of its own.")
