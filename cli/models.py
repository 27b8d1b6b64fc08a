"""steerline models"""

from .console import print_json, print_table, progress_bars
from .options import Json


def models(as_json: Json = False) -> None:
    """List the architectures, with their size at 48×160 under the default recipe."""
    from ..train import named_recipe
    from ..train.models import ARCHITECTURES
    from ..train.models.sizes import size_of

    sizes = []
    with progress_bars() as progress:
        for architecture in ARCHITECTURES.values():
            sizes.append(size_of(architecture, named_recipe()))
            progress("Counting", len(sizes), len(ARCHITECTURES))
    if as_json:
        print_json(sizes)
        return
    print_table(
        ("--arch", "family", "parameters", "multiply-adds"),
        [
            (
                size.name,
                size.family,
                f"{size.parameters / 1e6:.2f} M",
                f"{size.multiply_adds / 1e6:,.0f} M",
            )
            for size in sizes
        ],
    )
