"""Runs and steps as tables, as text and as JSON fields."""

import base64
import shlex
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

import click
import msgspec

from tapeline_addons._explaining.envelopes import Explained
from tapeline_addons._masking.rules import DROPPED, UNINSPECTED
from tapeline_addons._masking.runs import masked_counts, masked_in
from tapeline_addons._protocols.databases import is_statement
from tapeline_addons._protocols.endpoints import Target
from tapeline_addons._providers.endings import ending
from tapeline_addons._units import count
from tapeline_store._events import Headers, Message
from tapeline_store._run import Run, RunInfo, Step

from .._terminal import inert

_NARROWEST_FOLD = 12


def run_fields(info: RunInfo) -> dict[str, object]:
    return {**msgspec.structs.asdict(info), "steps": info.all_steps, "ordered": info.ordered}


def call_fields(run: Run, call: Explained) -> dict[str, object]:
    one = call.envelope
    step = run.by_seq[one.step]
    return {
        **msgspec.structs.asdict(one),
        "method": step.request.method if one.seq == step.seq else "MESSAGE",
        "url": step.request.url,
        "direction": "in" if step.request.inbound else "out",
        "status": step.head.status if step.head else None,
        "ending": ending(run, step),
        "detail": step.end.detail,
        "started": run.events[one.seq - 1].t,
        "delivered": run.events[one.delivered_seq - 1].t,
        "ended": step.end.t,
        "chunks": len(step.chunks),
        "size": step.size,
        "masked": masked_in(step),
    }


def step_in_full(run: Run, step: Step) -> dict[str, object]:
    chunks = [{"seq": chunk.seq, "t": chunk.t, "size": chunk.size} for chunk in step.chunks]
    response = step.head and {**_message(step.head.headers, run.body(step.end.body)), "chunks": chunks}
    messages = [
        {"seq": seq, "from": sender, **_message((), data)} for seq, sender, data in _conversation(run, step)
    ]
    request = _message(step.request.headers, run.body(step.request.body))
    return {
        "request": request,
        "response": response,
        "trailers": step.end.trailers,
        "messages": messages,
    }


def print_runs(infos: Sequence[RunInfo]) -> None:
    print_table(
        ("ID", "NAME", "STARTED", ">STEPS", ">TIME", ">EXIT", "STATE", "TIER", "COMMAND"),
        (
            (
                info.id[:8],
                info.name,
                f"{info.started.astimezone():%Y-%m-%d %H:%M}",
                str(info.all_steps),
                f"{info.duration:.1f}s",
                "" if info.exit_code is None else str(info.exit_code),
                info.state,
                info.tier,
                _origin(info),
            )
            for info in infos
        ),
    )


def print_run(run: Run, calls: Sequence[Explained], folded: Collection[int]) -> None:
    """The `folded` steps are only counted."""
    info = run.info
    facts = [f"{info.started.astimezone():%Y-%m-%d %H:%M:%S}", count(len(calls), "step"), info.state]
    facts += [] if info.exit_code is None else [f"exit code {info.exit_code}"]
    click.echo(
        inert(f"run {info.id}{f' ({info.name})' if info.name else ''}: {', '.join(facts)}\n{_origin(info)}")
    )
    if masked := masked_counts(run):
        click.echo(inert(_masked_line(masked)))
    if not run.steps:
        return
    click.echo()
    calls = [call for call in calls if call.envelope.step not in folded]
    by_delivery = sorted(calls, key=lambda call: call.envelope.delivered_seq)
    heard = {call.envelope.seq: number for number, call in enumerate(by_delivery, 1)}

    def row(call: Explained) -> tuple[str, ...]:
        one = call.envelope
        started, delivered = (run.events[seq - 1].t for seq in (one.seq, one.delivered_seq))
        return (
            str(one.seq),
            str(heard[one.seq]) if info.ordered else "",
            f"{started:.2f}s",
            f"{delivered - started:.2f}s",
            _status(run, run.by_seq[one.step]) if one.seq == one.step else "",
            one.agent_id[:30],
            one.model.name[-30:]
            if one.model
            else one.tool.name
            if one.tool and call.is_statement
            else "tool"
            if one.tool
            else "inbound"
            if run.by_seq[one.step].request.inbound
            else "http",
            call.summary,
        )

    if calls:
        print_table((">SEQ", ">HEARD", ">START", ">TOOK", "STATUS", "AGENT", "CALL", "WHAT"), map(row, calls))
    if folded:
        hosts = dict.fromkeys(Target.of(run.by_seq[seq].request.url).host for seq in sorted(folded))
        where = ", ".join(list(hosts)[:3]) + ", \u2026" * (len(hosts) > 3)
        click.echo(
            inert(
                f"{'and ' * bool(calls)}{count(len(folded), 'background step')} ({where}): --all lists them"
            )
        )


def print_step(run: Run, step: Step) -> None:
    request, head = step.request, step.head
    parts = [
        _text(
            f"{request.method} {request.url}{' (inbound)' * request.inbound}",
            request.headers,
            run.body(request.body),
        )
    ]
    if step.is_duplex:
        parts += [
            _text(f"{seq} from the {sender}", (), data) for seq, sender, data in _conversation(run, step)
        ]
    elif head:
        parts.append(_text(f"{head.status} {head.reason}", head.headers, run.body(step.end.body)))
    parts += [_text("trailers", step.end.trailers, b"")] if step.end.trailers else []
    detail = f": {step.end.detail}" if step.end.detail else ""
    took = f"{count(len(step.chunks), 'chunk')} in {step.end.t - request.t:.3f}s"
    click.echo(
        inert(
            "\n\n".join([*parts, f"[{ending(run, step)}{detail}; {took}; {_masked_line(masked_in(step))}]"])
        )
    )


def _conversation(run: Run, step: Step) -> list[tuple[int, str, bytes]]:
    return [
        (event.seq, "client" if isinstance(event, Message) else "server", data)
        for event, data in (run.exchanged(step) if step.is_duplex else ())
    ]


def _masked_line(counts: Counter[str]) -> str:
    masked = [
        f"{kind} {number:,}" for kind, number in counts.most_common() if kind not in (UNINSPECTED, DROPPED)
    ]
    bodies = [f"bodies {kind}: {counts[kind]:,}" for kind in (UNINSPECTED, DROPPED) if counts[kind]]
    return "; ".join([f"masked: {', '.join(masked) or 'nothing'}", *bodies])


def _status(run: Run, step: Step) -> str:
    how = ending(run, step)
    has_status = step.head and not is_statement(step.request.url)
    return " ".join(
        [
            *([str(step.head.status)] if step.head and has_status else []),
            *([] if how == "complete" else [how]),
        ]
    )


def _origin(info: RunInfo) -> str:
    if info.extract_of:
        run, _, seq = info.extract_of.partition(":")
        return f"extract of step {seq} of {run[:8]}"
    if info.named_by:
        return f"served, and named by its {info.named_by}" + (
            f", after run {info.continues[:8]}" if info.continues else ""
        )
    if info.parent:
        return f"fork of {info.parent[:8]} ({info.change}): {shlex.join(info.command)}"
    return shlex.join(info.command) if info.ordered else f"imported from {info.source}"


def _message(headers: Headers, body: bytes) -> dict[str, object]:
    try:
        return {"headers": headers, "body": body.decode()}
    except UnicodeDecodeError:
        return {"headers": headers, "body_base64": base64.b64encode(body).decode()}


def _text(first_line: str, headers: Headers, body: bytes) -> str:
    head = "\n".join([first_line.rstrip(), *(f"{name}: {value}" for name, value in headers)])
    with suppress(msgspec.DecodeError, RecursionError):
        body = msgspec.json.format(body)
    if b"\0" in body:
        return f"{head}\n\n[{len(body):,} bytes of binary data: --json has them]"
    return f"{head}\n\n{body.decode(errors='backslashreplace').replace('\r\n', '\n')}".rstrip()


def print_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A title that begins with `>` is set to the right. On a narrow terminal the last column folds."""
    from wcwidth import wcswidth

    table = [[title.lstrip(">") for title in titles]]
    table += ([" ".join(inert(cell).split())[:200] for cell in row] for row in rows)
    widths = [max(map(wcswidth, column)) for column in zip(*table, strict=True)][:-1]
    indent = " " * sum(width + 2 for width in widths)
    room = shutil.get_terminal_size().columns - len(indent) if sys.stdout.isatty() else 0

    def line(row: Sequence[str]) -> str:
        cells = []
        for title, cell, width in zip(titles, row, widths, strict=False):
            padding = " " * (width - wcswidth(cell))
            cells.append(padding + cell if title.startswith(">") else cell + padding)
        last = f"\n{indent}".join(textwrap.wrap(row[-1], room)) if room >= _NARROWEST_FOLD else row[-1]
        return "  ".join([*cells, last]).rstrip()

    click.secho(line(table[0]), bold=True)
    click.echo("".join(f"{line(row)}\n" for row in table[1:]), nl=False)
