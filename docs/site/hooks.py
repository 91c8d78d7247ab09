"""MkDocs hooks that let one Markdown file read well both in the repository and on the site."""

import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
LANGUAGES = {".py": "python", ".yaml": "yaml"}


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Give each example a page."""
    for path in sorted((ROOT / "examples").rglob("*")):
        if language := LANGUAGES.get(path.suffix):
            name, code = path.relative_to(ROOT).as_posix(), path.read_text("utf-8")
            page = f"---\nsearch: {{exclude: true}}\n---\n# {name}\n\n```{language}\n{code}```\n"
            files.append(File.generated(config, f"{name}.md", content=page))


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Point links to examples at their pages, and mark Python sessions as such."""
    markdown = re.sub(r"\]\(\.\./((?:\.\./)*examples/[^)]+)\)", r"](\1.md)", markdown)
    return markdown.replace("```python\n>>>", "```pycon\n>>>")


def on_page_content(html: str, **_: Any) -> str:
    """Put each braille character in a cell, since few monospaced fonts have their own."""
    return re.sub("[\u2800-\u28ff]", r'<span class="braille">\g<0></span>', html)
