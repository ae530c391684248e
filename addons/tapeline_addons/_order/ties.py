"""Deliveries that were recorded too close together to be sure which the client heard first."""

from collections.abc import Iterable, Iterator

from tapeline_store._run import Step

#: Seconds between two deliveries within which a client may have taken them in either order.
TOO_CLOSE = 0.1


def ties(steps: Iterable[Step]) -> list[tuple[int, ...]]:
    """Groups of steps that were in flight together and finished close together, in recorded order."""
    groups: list[list[Step]] = []
    for step in sorted(
        (step for step in steps if step.head and not step.is_duplex), key=lambda step: step.delivered.seq
    ):
        group = groups[-1] if groups else []
        if (
            group
            and step.seq < group[0].delivered.seq
            and step.delivered.t - group[-1].delivered.t <= TOO_CLOSE
        ):
            group.append(step)
        else:
            groups.append([step])
    return [tuple(step.seq for step in group) for group in groups if len(group) > 1]


def other_orders(tie: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Every other order of the tie, those with the fewest pairs reversed first."""
    orders, seen = [tie], {tie}
    for order in orders:  # which grows, so the search is breadth first
        for at in range(len(tie) - 1):
            swapped = (*order[:at], order[at + 1], order[at], *order[at + 2 :])
            if swapped not in seen:
                seen.add(swapped)
                orders.append(swapped)
                yield swapped
