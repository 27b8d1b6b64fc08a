"""Writing a page from one of the templates in these folders."""

from pathlib import Path

import jinja2

from ..runtime.storage import staged_file


def write_page(template: str, path: Path, **values: object) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    with staged_file(path) as partial:
        partial.write_text(templates.get_template(template).render(values), "utf-8")
