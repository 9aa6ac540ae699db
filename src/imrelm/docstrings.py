"""Completes the estimators' numpydoc, so that what they share is described only once."""

import inspect
import re
from collections.abc import Callable, Sequence
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_OPENING = "summary", "more"  # The sections without a heading.
_ORDER = *_OPENING, "Parameters", "Attributes", "Returns", "Yields", "References", "Examples"


def documented(kind: Class, wraps: Sequence[type] = ()) -> Class:
    """Give a public class and its methods the parts of their docstrings that they leave out.

    The class gathers the parameters and attributes of its bases, and inherits their other sections,
    in which `{name}` stands for its own name. A method's parameters are as `predict` describes
    them, or else as `fit` does. What it still lacks comes from its namesake in a class it `wraps`.
    """
    bases = [_sections(base) for base in kind.__mro__ if base.__module__.startswith("imrelm.")]
    whole = {heading: text for base in reversed(bases) for heading, text in base.items()}
    whole["Parameters"] = _parameters(kind, bases)
    whole["Attributes"] = "\n".join(base["Attributes"] for base in bases if "Attributes" in base)
    kind.__doc__ = _joined(whole).replace("{name}", kind.__name__)

    lenders = [_sections(getattr(kind, name)) for name in ("predict", "fit")]
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        if not name.startswith("_") and method.__module__.startswith("imrelm."):
            own = _sections(method)
            namesake = next((_sections(getattr(c, name)) for c in wraps if hasattr(c, name)), {})
            own["Parameters"] = _parameters(method, [own, *lenders, namesake])
            inspect.unwrap(method).__doc__ = _joined(namesake | own)
    return kind


def _sections(owner: object) -> dict[str, str]:
    start, *rest = re.split(r"^(\w+)\n-+\n", inspect.cleandoc(owner.__doc__ or ""), flags=re.M)
    summary, _, more = start.partition("\n\n")
    sections = zip([*_OPENING, *rest[::2]], [summary, more, *rest[1::2]], strict=True)
    return {heading: text.strip() for heading, text in sections if text}


def _parameters(function: Callable, sources: Sequence[dict[str, str]]) -> str:
    """Describe each parameter as the first source that has it does."""
    text = "\n".join(sections.get("Parameters", "") for sections in sources)
    names = inspect.signature(function).parameters
    entries = (re.search(rf"^{name} : .*(\n    .*)*", text, re.M) for name in names)
    return "\n".join(entry[0] for entry in entries if entry)


def _joined(sections: dict[str, str]) -> str:
    return "\n\n".join(
        text if heading in _OPENING else f"{heading}\n{'-' * len(heading)}\n{text}"
        for heading in sorted(sections, key=_ORDER.index)
        if (text := sections[heading])
    )
