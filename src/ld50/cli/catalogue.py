"""`ld50 list`."""

from ld50.cli import options as o


def catalogue(json: o.Json = False) -> None:
    """Show the built-in models, attacks and defenses, with their settings."""
    from ld50.api.catalogue import catalogue
    from ld50.cli.console import show
    from ld50.report.terminal import catalogue_view

    if json:
        print(catalogue().to_json(orient="records", indent=2))
    else:
        show(catalogue_view(catalogue().to_dict("records")))
