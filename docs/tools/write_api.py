"""Writes docs/api.md from the docstrings. Run it as ``python docs/tools/write_api.py``."""

import inspect
import re
import textwrap
from pathlib import Path

import covey
import covey.plot
import covey.selection

PAGE = Path(__file__).parents[1] / "api.md"
HEADING = """# API

Written from the docstrings by `python docs/tools/write_api.py`. The examples run as tests. Every
estimator also has scikit-learn's `get_params` and `set_params`, and every clusterer `fit_predict`.
"""


def public(module, keep):
    return {name: getattr(module, name) for name in module.__all__ if keep(getattr(module, name))}


def signature(name, function):
    """The call, without annotations."""
    found = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in found if p.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def prose(text):
    """Lines of a docstring as a line of Markdown."""
    parts = " ".join(text.replace("``", "`").split()).split("`")
    parts[::2] = [part.replace("*", r"\*") for part in parts[::2]]
    return "`".join(parts)


def entries(text):
    """A list of ``name : type`` lines, each with its indented description."""
    for head, description in re.findall(r"^(\S.*)((?:\n +.*)*)", text, re.M):
        name, _, kind = head.partition(" : ")
        head = f"`{name}` ({prose(kind)})" if kind else prose(name)
        yield f"- {head}: {prose(description)}" if description else f"- {head}"


def describe(name, thing, shows_call):
    yield f"### {name}"
    if shows_call:
        call = textwrap.fill(
            signature(name, thing), 100, subsequent_indent="    ", break_on_hyphens=False
        )
        yield f"```text\n{call}\n```"
    summary, *sections = re.split(r"\n\n(\w[\w ]*)\n-{3,}\n", inspect.getdoc(thing))
    yield from map(prose, summary.split("\n\n"))
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        if text.startswith(">>>"):
            yield f"```pycon\n{text}\n```"
        elif title in ("Parameters", "Attributes", "Returns"):
            yield f"**{title}**\n\n" + "\n".join(entries(text))
        else:
            yield f"**{title}.** {prose(text)}"
    methods = [
        f"- `{signature(method, function)}`: {prose(inspect.getdoc(function).splitlines()[0])}"
        for method, function in inspect.getmembers(thing, inspect.isfunction)
        if function.__module__.startswith("covey.") and not method.startswith("_")
    ]
    if methods:
        yield "**Methods**\n\n" + "\n".join(methods)


def page():
    groups = {
        "Estimators": public(covey, inspect.isclass),
        "Functions": public(covey, inspect.isfunction),
        "Results": public(covey.selection, inspect.isclass),
        "covey.metrics": public(covey.metrics, callable),
        "covey.plot": public(covey.plot, callable),
    }
    index, body = [], []
    for title, members in groups.items():
        names = sorted(members, key=str.lower)
        index.append(f"- **{title}:** " + ", ".join(f"[{n}](#{n.lower()})" for n in names))
        body.append(f"## {title}")
        for name in names:
            body += describe(name, members[name], shows_call=title != "Results")
    return "\n\n".join([HEADING.strip(), "\n".join(index), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
