"""What an attempt came to, and the fields of a reply that all backends read alike."""

from typing import Annotated, TypeVar

from pydantic import (
    BaseModel,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from heartbeatd.llm.backend import MaybeBilled, Reply

TOO_LARGE = Reply(unusable="was sent more than it can take", cost_usd=0.0)
REFUSED = "refused"
CUT_OFF = "was cut off"
UNFINISHED = "did not finish its answer"

_STOP_REASONS = {
    **dict.fromkeys(("end_turn", "stop")),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded", "length"), CUT_OFF),
    **dict.fromkeys(("refusal", "content_filter"), REFUSED),
}


def _or_none(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(value)
    except ValidationError:
        return None


# What a service says of itself goes to the log and the ledger, and is dropped unless it is sane.
Dollars = Annotated[Annotated[float, Field(ge=0, le=1000, strict=True)] | None, WrapValidator(_or_none)]
ModelName = Annotated[Annotated[str, Field(pattern=r"^[!-~]{1,120}$")] | None, WrapValidator(_or_none)]

Shape = TypeVar("Shape", bound=BaseModel)


def parsed(shape: type[Shape], text: str) -> Shape | None:
    try:
        return shape.model_validate_json(text)
    except ValidationError:
        return None


def why_unusable(stop_reason: str | None) -> str | None:
    return _STOP_REASONS.get(stop_reason or "", UNFINISHED)


class _Report(BaseModel):
    cost_usd: Dollars = None
    model: ModelName = None


def outside_reply(text: str, *, name: str, delivers: bool) -> Reply:
    """The answer of an agent that the owner wrote: a `command`, or a plain `webhook`."""
    if text.strip():
        report = parsed(_Report, text) or _Report()
        return Reply(text=text, model=report.model, cost_usd=report.cost_usd)
    if delivers:
        return Reply(handed_over=True)
    raise MaybeBilled(f"{name} gave no answer; if it tells you itself, set `delivers = true`")
