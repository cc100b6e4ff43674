"""The options that say how a policy is run, for `run`, `live` and `compare`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import click

from peaslab.cli import options
from peaslab.cli.terminal import clean
from peaslab.core.errors import InputError
from peaslab.core.values import parse_json
from peaslab.policies.load import MODEL, Choices

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_SECONDS = click.FloatRange(0.001, 86_400)

_MODEL = {
    "instructions": click.option(
        "--instructions", type=_FILE, help="Text to add to a model's system prompt."
    ),
    "token_budget": click.option(
        "--token-budget",
        type=click.IntRange(min=1),
        metavar="N",
        help="Tokens for one episode of a model.  [default: 100000]",
    ),
    "cost_budget": click.option(
        "--cost-budget",
        type=click.FloatRange(min=0, min_open=True),
        metavar="USD",
        help="Dollars for one episode of a model.",
    ),
    "model_timeout": click.option(
        "--model-timeout",
        type=_SECONDS,
        metavar="SECONDS",
        help="The wait for a model's reply, retries included.  [default: 120]",
    ),
    "model_setting": click.option(
        "--model-setting",
        multiple=True,
        metavar="NAME=VALUE",
        callback=options.pairs,
        help="Such as temperature, max_tokens or max_retries.",
    ),
    "record": click.option(
        "--record",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Keep a model's replies in this new file.",
    ),
    "replay": click.option(
        "--replay", type=_FILE, help="Take a model's replies from this recording."
    ),
}
_SANDBOX = [
    click.option("--sandbox", is_flag=True, help="Run a policy's file as untrusted code."),
    click.option(
        "--sandbox-memory",
        type=click.IntRange(1, 1 << 20),
        metavar="MIB",
        help="Memory for one sandboxed episode.  [default: 64]",
    ),
]


def choices(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options, and hands them to the command as one `Choices`, named `choices`."""

    @wraps(command)
    def gather(sandbox: bool, sandbox_memory: int | None, **given: Any) -> Any:
        specs = given.get("policy_specs") or [given.get("policy_spec")]
        model = {name: value for name in _MODEL if (value := given.pop(name))}
        _check([spec for spec in specs if spec], model, sandbox, sandbox_memory)
        box: dict[str, Any] = {"timeout": given["policy_timeout"], "echo": _echo}
        if sandbox_memory:
            box["memory_mib"] = sandbox_memory
        return command(choices=Choices(_keywords(model), box if sandbox else None), **given)

    return options.together(*_SANDBOX, *_MODEL.values())(gather)


def _check(specs: Sequence[str], model: dict[str, Any], sandbox: bool, memory: int | None) -> None:
    """An option that would do nothing is refused, since somebody is relying on it."""
    if model and not any(spec.startswith(MODEL) for spec in specs):
        name = next(iter(model)).replace("_", "-")
        raise click.UsageError(f"--{name} needs --policy llm:MODEL")
    if sandbox and all(spec.startswith(MODEL) for spec in specs):
        raise click.UsageError("--sandbox needs --policy FILE.py; the task itself is trusted code")
    if memory and not sandbox:
        raise click.UsageError("--sandbox-memory needs --sandbox")


def _keywords(model: dict[str, Any]) -> dict[str, Any]:
    if path := model.get("instructions"):
        try:
            model["instructions"] = path.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path}: expected UTF-8 text") from None
    if "model_timeout" in model:
        model["timeout"] = model.pop("model_timeout")
    if "model_setting" in model:
        model["settings"] = settings = model.pop("model_setting")
        for name, text in settings.items():
            with suppress(InputError):  # What is not JSON is text.
                settings[name] = parse_json(text)
    if "record" in model:
        from peaslab.policies.recording import Recorder

        model["record"] = Recorder(model["record"])
    return model


def _echo(printed: str) -> None:
    click.echo("\n".join(f"| {clean(line)}" for line in printed.splitlines()), err=True)
