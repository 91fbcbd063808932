"""`assay acp`: serve an editor on stdin and stdout."""

import asyncio
from argparse import Namespace

from assay.bridges.stdio import claim_stdout, require


def main(args: Namespace) -> int:
    """Each session names its own project and loads that project's settings, so only the flags count here."""
    require("acp", "assay acp")
    from assay.bridges.acp.agent import EditorAgent

    asyncio.run(EditorAgent(args.flags).serve(claim_stdout()))
    return 0
