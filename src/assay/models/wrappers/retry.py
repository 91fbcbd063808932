"""Send a request again when the failure was the service's, and correct the model when it was the model's."""

import asyncio
from dataclasses import replace

from assay.core.events import Emit, Retrying
from assay.core.messages import UserMessage
from assay.core.model import Model, ModelWrapper, Reply, Request
from assay.models.net.failures import BadCallError, ServiceError, TransientError

RETRIES = 6
CORRECTIONS = 2
FIRST_WAIT_SECONDS = 0.5
# Each wait, as a multiple of the first. The six together outlast a limit that is counted by the minute.
WAIT_FACTORS = (1, 4, 10, 30, 60, 90)
MAX_HINT_SECONDS = 300


class Retry(ModelWrapper):
    def __init__(self, inner: Model, retries: int = RETRIES) -> None:
        super().__init__(inner)
        self._retries = retries

    async def reply(self, request: Request, emit: Emit) -> Reply:
        failures = bad_calls = 0
        while True:
            try:
                return await self.inner.reply(request, emit)
            except BadCallError as error:
                if (bad_calls := bad_calls + 1) > CORRECTIONS:
                    raise
                emit(Retrying("The model's tool call was malformed."))
                correction = (
                    f"Your last tool call could not be parsed, so it did not run: {error.detail}. "
                    "Send it again, with arguments that are valid JSON and match the tool's schema."
                )
                request = replace(request, messages=(*request.messages, UserMessage(correction, from_assay=True)))
            except TransientError as error:
                seconds = self._wait(error, failures)
                failures += 1
                emit(Retrying(str(error), seconds))
                await asyncio.sleep(seconds)

    def _wait(self, error: TransientError, failures: int) -> float:
        """Seconds until the next try. Raises if there is to be none."""
        import random

        if (error.retry_after or 0) > MAX_HINT_SECONDS:
            verdict = f"It asks for a wait of {(error.retry_after or 0) / 60:.0f} minutes."
        elif failures >= self._retries:
            verdict = f"Assay tried {failures + 1} times." if failures else "Retries are off."
        else:
            # The jitter keeps parallel runs from returning together.
            backoff = FIRST_WAIT_SECONDS * WAIT_FACTORS[min(failures, len(WAIT_FACTORS) - 1)] * random.uniform(0.75, 1)
            if error.retry_after is None:
                return backoff
            # Never earlier than asked. Hints that have proved too short must not use up the tries in a moment.
            asked = error.retry_after * random.uniform(1, 1.1)
            return max(asked, backoff) if failures else asked
        raise ServiceError(f"{error} {verdict} Try later, or choose another --model.", error.status, error.detail)
