"""A counterexample as a test, which fails until the hole is closed."""

import re
import textwrap
from collections.abc import Sequence

from peaslab.core.values import plain
from peaslab.verification.counterexample import Counterexample
from peaslab.verification.story import Scene


def as_pytest(spec: str, stored: Counterexample, steps: Sequence[Scene]) -> str:
    data = plain(stored)
    arguments = [repr(spec), *([repr(data["settings"])] if stored.settings else [])]
    arguments += [f"max_steps={stored.max_steps}"] if stored.max_steps else []
    lines = ["from peaslab import load_task", "from peaslab.verification import replay", "", ""]
    lines.append(f"def test_{re.sub(r'[^0-9A-Za-z]+', '_', stored.rule)}():")
    for number, step in enumerate(steps, start=1):
        text = "".join(c if c.isprintable() else " " for c in f"{number}. {step.text}")
        lines += textwrap.wrap(text, 96, initial_indent="    # ", subsequent_indent="    #    ")
    lines.append("    counterexample = {")
    for key in ("task", "rule", *(["without"] if stored.without else [])):
        lines.append(f"        {key!r}: {data[key]!r},")
    for key in ("cases", "events"):
        lines += [
            f"        {key!r}: [",
            *(f"            {item!r}," for item in data[key]),
            "        ],",
        ]
    lines += [
        "    }",
        f"    task = load_task({', '.join(arguments)})",
        f"    assert {stored.rule!r} not in replay(task, counterexample).broken_rules",
    ]
    return "\n".join(lines) + "\n"
