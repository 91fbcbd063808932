"""What a task asks for, judged from its English wording, since a small model cannot be trusted to say."""

import re
from typing import Literal

_ASKING = re.compile(
    r"\s*(what|which|where|who|whose|when|why|how|is|are|does|do|did|explain|describe|list|show|tell|summari[sz]e|name)\b",
    re.I,
)
_CHANGE_VERBS = "fix|mend|repair|correct|add|make|change|update|implement|write|create|rename|finish|refactor"
_REQUESTING = re.compile(rf"(^\s*|[.!?,]\s+|\b(you|please|and)\s+)({_CHANGE_VERBS})\b", re.I)
_COMPLAINING = re.compile(r"\b(bug|broken|wrong|fail\w*|crash\w*|error|should|must|incorrect\w*)\b", re.I)
_COMMANDING = re.compile(r"\s*(please\s+)?(run|execute|install|delete|remove|move|copy)\b", re.I)


def intent_of(task: str) -> Literal["question", "change", "command", "talk"]:
    if _REQUESTING.search(task):
        return "change"
    if _COMMANDING.match(task):
        return "command"
    if "?" in task or _ASKING.match(task):
        return "question"
    return "change" if _COMPLAINING.search(task) else "talk"
