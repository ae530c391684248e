"""Small files in other recorders' formats."""

import json

from tapeline_store._formats import import_file

URL = "https://a.test/x"


def pairs(headers):
    return [{"name": name, "value": value} for name, value in headers.items()]


def entry(content, headers=None, *, url=URL, at=None, request=None, **response):
    return {
        "startedDateTime": at,
        "request": {"method": "GET", "url": url, **(request or {})},
        "response": {"status": 200, "headers": pairs(headers or {}), "content": content, **response},
    }


def har(*entries, creator="tool"):
    return json.dumps({"log": {"creator": {"name": creator}, "entries": entries}})


def imported(folder, data, name="file"):
    (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return import_file(folder / name)


def answers(run):
    """Each step's response body, or else what it lacks."""
    return [step.lacks or run.body(step.end.body) for step in run.steps]


def uploads(run):
    """Each step's request body, or else what it lacks."""
    return [step.lacks or run.body(step.request.body) for step in run.steps]
