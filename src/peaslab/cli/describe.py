"""`peas describe`"""

import click

from peaslab.cli import options
from peaslab.cli.terminal import say, say_json, table
from peaslab.core.describe import Environment, describe
from peaslab.files.code import load_task


@click.command("describe")
@options.task
@options.settings
@options.as_json
def command(spec: str, settings: dict[str, str], as_json: bool) -> None:
    """Print a task's PEAS table, its guards and each action's effect."""
    task = describe(load_task(spec, settings))
    if as_json:
        return say_json(task)

    say(task.name, bold=True)
    table([], [["request", ", ".join(task.request)], ["step limit", str(task.max_steps)]])
    actions = [
        [f"{a.name}({', '.join(a.args)})" if a.args else a.name, a.effect, a.doc]
        for a in task.actuators
    ]
    sections = {
        "Performance": [[rule.kind, rule.name, rule.doc] for rule in task.performance],
        "Environment": _environment(task.environment) if task.environment else [],
        "Actuators": actions,
        "Sensors": [[", ".join(task.sensors)]],
        "Guards, in order": [
            [g.name, "all" if len(g.actions) == len(actions) > 1 else ", ".join(g.actions), g.doc]
            for g in task.guards
        ],
    }
    for title, rows in sections.items():
        say()
        say(title, bold=True)
        table([], rows or [["none"]])
    return None


def _environment(world: Environment) -> list[list[str]]:
    return [
        *([["world", world.doc]] if world.doc else []),
        ["cases", f"{world.cases}, each with {', '.join(world.case)}"],
        *(["change", f"{c.name}: {c.doc}" if c.doc else c.name] for c in world.changes),
        *(["assumes", f"no {fault} fault: {why}"] for fault, why in world.assumes.items()),
    ]
