"""The config keys that `http`, `command` and `sql` share."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from heartbeatd.adapter import Duration, OneOrMany, Settings
from heartbeatd_adapters.fallback.judge import compiled
from heartbeatd_adapters.fallback.wording import Title, fields_in


def _regex(pattern: str) -> str:
    import regex

    try:
        regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"not a regular expression ({error})") from None
    return pattern


def checked_jmespath(expression: str) -> str:
    import jmespath

    try:
        jmespath.compile(expression)
    except (ValueError, RecursionError):
        raise ValueError(
            'not a JMESPath expression, such as "data.items"; a name with a dash needs double quotes'
        ) from None
    return expression


def _condition(text: str) -> str:
    compiled(text)
    return text


Regex = Annotated[str, StringConstraints(strip_whitespace=False, min_length=1), AfterValidator(_regex)]
JmesPath = Annotated[str, AfterValidator(checked_jmespath)]
Condition = Annotated[str, AfterValidator(_condition)]


class FallbackSettings(Settings):
    volatile: Annotated[tuple[Regex, ...], OneOrMany] = Field(
        default=(), description="Regexes for text to remove before comparing."
    )
    expect_empty: bool = Field(default=False, description="Report any new output; silence is health.")
    id: str | None = Field(default=None, min_length=1, description="The field that tells rows apart.")
    title: Title | None = Field(default=None, description="Its items' title, with {FIELD} for a value.")
    where: Condition | None = Field(default=None, description="An SQL condition on a row's fields.")
    min_rows: int = Field(default=1, ge=1, description="How many rows must match `where`.")
    severe: Condition | None = Field(default=None, description="One matching row that meets this is enough.")
    repeat: Duration = Field(default=timedelta(days=1), description="When to repeat a standing alert.")
    rearm: int = Field(
        default=3, ge=1, description="How many polls a row must be clear before it can alert again."
    )

    def view(self) -> str:
        """Return the settings that select the content. Changing them starts a new baseline."""
        return ""

    @model_validator(mode="after")
    def _one_gate(self) -> Self:
        if self.id and (self.volatile or self.expect_empty):
            raise ValueError("`id` reports new rows, so `volatile` and `expect_empty` cannot go with it")
        if self.title and fields_in(self.title) and not self.id:
            raise ValueError("`title` can hold a {field} only with `id`, since without it there are no rows")
        if self.where and not self.id:
            raise ValueError("`where` needs `id`, the field that tells one row from another")
        if not self.where and (keys := self.model_fields_set & {"min_rows", "severe", "rearm"}):
            raise ValueError(f"`{min(keys)}` needs `where`")
        if "repeat" in self.model_fields_set and not (self.where or self.expect_empty or self.is_check):
            raise ValueError("`repeat` needs `where`, `expect_empty` or `expect_status`")
        return self
