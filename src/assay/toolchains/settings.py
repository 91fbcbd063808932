"""Manifests that hold a check's settings beside other things, such as dependencies. Only the settings are put back."""

import json
import re

from assay.toolchains.manifests import dig, parse_manifest
from assay.toolchains.registry import any_of, toolchains


def holds_settings(name: str) -> bool:
    return any(name in chain.judge_settings for chain in toolchains()) or bool(any_of("mixed_files").fullmatch(name))


def same_settings(path: str, one: bytes | None, other: bytes | None) -> bool:
    """Whether two versions of a file are equal, or are manifests that differ only in their layout."""
    name = path.rpartition("/")[2]
    if one == other or not (one and other and any(name in chain.judge_settings for chain in toolchains())):
        return one == other
    first, second = (parse_manifest(name, data.decode(errors="replace")) for data in (one, other))
    return bool(first) and first == second


def with_original_settings(name: str, before: str, after: str) -> str:
    """The manifest as it is `after`, but for the settings that decide what a check does."""
    for chain in toolchains():
        if chain.mixed_files and re.fullmatch(chain.mixed_files, name):
            return chain.with_original_settings(name, before, after) if before and after else before or after
    old, new = parse_manifest(name, before), parse_manifest(name, after)
    if not new:
        return before if old else after
    settings = (tuple(key.split(".")) for chain in toolchains() for key in chain.judge_settings.get(name, ()))
    differing = [keys for keys in settings if dig(old, keys) != dig(new, keys)]
    if not differing:
        return after
    for keys in differing:
        table = new
        for key in keys[:-1]:
            if not isinstance(table.get(key), dict):
                table[key] = {}
            table = table[key]
        table.pop(keys[-1], None)
        if dig(old, keys) is not None:
            table[keys[-1]] = dig(old, keys)
    if name.endswith(".json"):
        return json.dumps(new, indent=2) + "\n"
    import tomli_w

    return tomli_w.dumps(new)
