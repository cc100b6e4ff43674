"""`peas run` on a counterexample."""

import sys
from contextlib import redirect_stdout

from peaslab.cli.stories import show_story
from peaslab.cli.terminal import Exit, say, say_json
from peaslab.core.errors import InputError
from peaslab.core.sensitive import Secrets
from peaslab.core.values import convert
from peaslab.files.code import load_task
from peaslab.files.rows import Row
from peaslab.verification.counterexample import Counterexample, replay
from peaslab.verification.story import hide_scenes


def show_replay(
    spec: str, row: Row, settings: dict[str, str], max_steps: int | None, as_json: bool
) -> Exit:
    try:
        stored = convert(row.data, Counterexample)
        task = load_task(spec, {**stored.settings, **settings}, max_steps or stored.max_steps)
        with redirect_stdout(sys.stderr):
            played = replay(task, stored)
    except InputError as error:
        raise row.error(str(error)) from None

    if as_json:
        for result in played.results:
            say_json(result.fields())
    else:
        without = f", without {', '.join(stored.without)}" if stored.without else ""
        say(f"{task.name}{without}: the counterexample to {stored.rule}", bold=True)
        cases = [convert(case, task.plan.case) for case in stored.cases]
        secrets = Secrets(cases, [(run.history, run.worlds) for run in played.results])
        show_story(secrets.hide(cases), hide_scenes(played.steps, secrets))
        say()
        for rule in played.broken_rules:
            say(f"This breaks the rule {rule}.", fg="red")
        if not played.broken_rules:
            say("This run no longer breaks a rule. `peas verify` checks all the others.")
    return Exit.FAILED if played.broken_rules else Exit.OK
