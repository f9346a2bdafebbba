"""Opens pickled plans. Stored pickles name `load_plan` in this module, so neither may move."""

from typing import Any

from indexjit._core import Plan, compile


def load_plan(version: int, text: str, options: dict[str, Any]) -> Plan:
    """Version 1 is the text and the keyword arguments that `compile` was given."""
    if version != 1:
        raise ValueError(
            f"this plan was pickled in format {version}, by a newer indexjit; upgrade to open it"
        )
    return compile(text, **options)
