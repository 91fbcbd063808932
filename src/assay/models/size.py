"""When a model counts as small."""

SMALL_BELOW = 3_000_000_000
# A model that was never trained to call tools needs more size to drive them from a prompt.
SMALL_WITHOUT_TOOLS_BELOW = 7_000_000_000


def is_small(parameters: int | None, native_tools: bool) -> bool:
    """A model of unknown size is not small."""
    return bool(parameters and parameters < (SMALL_BELOW if native_tools else SMALL_WITHOUT_TOOLS_BELOW))
