"""Says what differs between two configs. It names keys and never values, which may be secret."""

from collections.abc import Iterator, Mapping

from pydantic import BaseModel

from heartbeatd.config.model import DEFAULT_SEAT, Config, Seat

_MAX_NAMED = 8


def describe_changes(old: Config, new: Config) -> list[str]:
    changes = [f"changed daemon.{key}" for key in _differing(old.daemon, new.daemon)]
    changes += ["changed prices"] * (old.prices != new.prices)
    shared = list(_seat_keys(old.seats[DEFAULT_SEAT], new.seats[DEFAULT_SEAT]))
    changes += [f"changed {key}" for key in shared]
    seats = {
        name: [key for key in _seat_keys(old.seats[name], seat) if key not in shared]
        for name, seat in new.seats.items()
        if name in old.seats
    }
    sources = {
        name: [*_differing(before.keys, source.keys), *_differing(before.settings, source.settings)]
        for name, source in new.sources.items()
        if (before := old.sources.get(name))
    }
    return (
        changes
        + _members("seat", old.seats, new.seats, seats)
        + _members("source", old.sources, new.sources, sources)
    )


def _members(
    noun: str, old: Mapping[str, object], new: Mapping[str, object], keys: Mapping[str, list[str]]
) -> list[str]:
    groups = {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
        "changed": [f"{name} ({', '.join(changed)})" for name, changed in keys.items() if changed],
    }
    lines = []
    for verb, names in groups.items():
        lines += [f"{verb} {noun} {name}" for name in names[:_MAX_NAMED]]
        lines += [f"{verb} {len(names) - _MAX_NAMED} more {noun}s"] * (len(names) > _MAX_NAMED)
    return lines


def _seat_keys(old: Seat, new: Seat) -> Iterator[str]:
    for name, value in vars(new).items():
        if isinstance(value, BaseModel):
            yield from (f"{name}.{key}" for key in _differing(getattr(old, name), value))
        elif value != getattr(old, name):
            yield "the text of " + ("audit.context" if name == "audit_context" else f"agent.{name}")


def _differing(old: BaseModel, new: BaseModel) -> list[str]:
    return [key for key, value in vars(new).items() if key not in vars(old) or vars(old)[key] != value]
