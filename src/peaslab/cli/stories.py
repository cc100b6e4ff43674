"""Verdicts and counterexamples, for people to read."""

from collections.abc import Sequence
from typing import Any

from peaslab.cli.terminal import say, table
from peaslab.core.sensitive import sensitive_keys
from peaslab.core.task import Task
from peaslab.core.values import readable
from peaslab.verification.purposes import Purpose
from peaslab.verification.story import Scene
from peaslab.verification.summary import bounds_table, purpose_text
from peaslab.verification.verdict import Verification

COLOURS = {"holds": "green", "violated": "red", "inconclusive": "yellow"}


def show_verification(task: Task, found: Verification) -> None:
    if any(map(sensitive_keys, [task.plan.case, task.plan.facts, *task.actions])):
        from peaslab.report import hide_verification  # Only then is it worth its import.

        found = hide_verification(task, found)
    counts = f"{found.states:,} states, {found.transitions:,} transitions"
    say(f"{found.task}: {found.verdict} ({counts})", bold=True, fg=COLOURS[found.verdict])
    if found.why:
        say(f"Nothing is proven: {found.why}.")
    if found.violations and (stored := found.violations[0].counterexample):
        say()
        show_story(stored.cases, found.violations[0].steps)
    for violation in found.violations:
        what = "This breaks the rule" if violation.kind == "always" else "No run meets the rule"
        say()
        say(f"{what} {violation.rule}. {violation.doc}".strip(), fg="red")
    if found.warnings:
        say()
    for warning in found.warnings:
        say(f"Warning: {warning}", fg="yellow")
    say()
    say("Bounds", bold=True)
    table([], bounds_table(found.bounds))


def show_story(cases: Sequence[Any], steps: Sequence[Scene]) -> None:
    several = len(cases) > 1
    lanes = [chr(ord("A") + index) if several else "" for index in range(len(cases))]
    rows = [
        ["case", f"{lane}: " * several + readable(case)]
        for lane, case in zip(lanes, cases, strict=True)
    ]
    for number, step in enumerate(steps, start=1):
        lane = f"{lanes[step.episode]}: " if several and step.episode is not None else ""
        rows.append([f"{number}.", lane + step.text])
        rows += [["", f"=> {change}"] for change in step.world]
    table([], rows)


def show_purposes(purposes: Sequence[Purpose]) -> None:
    if purposes:
        say()
        say("Guards", bold=True)
        table([], [[purpose.guard, purpose_text(purpose)] for purpose in purposes])
