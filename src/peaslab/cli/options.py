"""Options that mean the same in every command."""

import click


def _settings(ctx: click.Context, _: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"expected name=value, got {pair!r}")
    return dict(pair.split("=", 1) for pair in pairs)


task = click.argument("spec", metavar="TASK")
settings = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_settings,
    help="Set one of the task's parameters.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print only JSON to stdout.")
policy = click.option(
    "--policy",
    "policy_spec",
    metavar="FILE.py:NAME",
    help="A function from observation to proposal.",
)
max_steps = click.option(
    "--max-steps",
    type=click.IntRange(min=1),
    metavar="N",
    help="The step limit, if not the task's own.",
)
policy_timeout = click.option(
    "--policy-timeout",
    type=click.FloatRange(min=0.001, max=86_400),
    default=5.0,
    show_default=True,
    metavar="SECONDS",
    help="How long the policy may take over one proposal.",
)
