"""Formats log records as text or JSON, with fields that say what each is about.

In neither format can a user's text pose as a record.
"""

import json
import logging

from dagrun.api.base import format_time
from dagrun.definition.problems import printable
from dagrun.engine.facts import AttemptId
from dagrun.kube.owner import Owner

_FIELDS = ("namespace", "cron", "run", "node")


def about_run(owner: Owner) -> dict[str, str]:
    return {"namespace": owner.namespace, "run": owner.name}


def about_attempt(namespace: str, attempt: AttemptId) -> dict[str, str]:
    return {"namespace": namespace, "run": attempt.run.name, "node": attempt.node}


def _fields(record: logging.LogRecord) -> dict[str, str]:
    return {name: str(value) for name in _FIELDS if (value := getattr(record, name, None)) is not None}


class JsonFormatter(logging.Formatter):
    """Formats each record as one JSON object on one line, in ASCII."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {"time": format_time(record.created), "level": record.levelname.lower(), "logger": record.name}
        entry |= {"message": record.getMessage()} | _fields(record)
        if record.exc_info and record.exc_info[1]:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class TextFormatter(logging.Formatter):
    """Formats each record as one line. Only a traceback follows on more, and those are indented."""

    def format(self, record: logging.LogRecord) -> str:
        fields = [f"{name}={_word(value)}" for name, value in _fields(record).items()]
        about = [f"[{' '.join(fields)}]"] if fields else []
        lines = [" ".join([format_time(record.created), record.levelname, *about, record.getMessage()])]
        if record.exc_info and record.exc_info[1]:
            lines += [f"    {line}" for line in self.formatException(record.exc_info).split("\n")]
        return "\n".join(map(printable, lines))


def _word(value: str) -> str:
    plain = all(each.isalnum() or each in "-._" for each in value)
    return value if plain else json.dumps(value, ensure_ascii=False)


def _is_news(record: logging.LogRecord) -> bool:
    """Returns False for Kopf's records that repeat what dagrun logs.

    Kopf reports each try of a watch in an outage, and a removed CRD with tracebacks. dagrun says either once.
    """
    if not record.name.startswith("kopf"):
        return True
    removed = record.exc_info and getattr(record.exc_info[1], "status", None) == 404
    return not (removed or "failed; will retry" in str(record.msg))


def configure(*, as_json: bool, verbose: bool) -> None:
    """Sets up the process's logging to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if as_json else TextFormatter())
    if not verbose:
        handler.addFilter(_is_news)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("dagrun").setLevel(logging.DEBUG if verbose else logging.INFO)
