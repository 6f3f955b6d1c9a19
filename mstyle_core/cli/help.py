"""A --help that reads well in a narrow terminal, and names no Python types."""

import re
from collections import defaultdict
from typing import Any

from typer.core import TyperCommand

TYPE_NAME_REPLACEMENTS = {
    r"\b(?:list|tuple)\[(.+?)\]": r"\1",
    r"(?<=[<,])(?:int|float)(?: range)?(?=[>,])": "number",
    r"<str>": "<text>",
    r"<(?:Path|dir)>": "<path>",
    r"([\d.]+)<=x<=([\d.]+)": r"from \1 to \2",
    r"x>=([\d.]+)": r"at least \1",
}


class PlainCommand(TyperCommand):
    """Help in sections, without tables. Typer's tables truncate long names, and its plain help has no sections."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                title = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"
                sections[title].append(tuple(map(_replace_type_names, record)))
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=22)


def _replace_type_names(text: str) -> str:
    for pattern, replacement in TYPE_NAME_REPLACEMENTS.items():
        text = re.sub(pattern, replacement, text)
    return text
