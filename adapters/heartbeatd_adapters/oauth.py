"""What the sign-ins to Google and Microsoft share."""

from urllib.parse import parse_qsl

from heartbeatd.adapter import NeedsOperator


def path_unless_json(credentials: object) -> object:
    """Read a bare string in a `Secret` field as the path of a saved sign-in, unless it is the JSON itself."""
    is_path = isinstance(credentials, str) and not credentials.lstrip().startswith("{")
    return {"file": credentials} if is_path else credentials


def pasted_answer(pasted_url: str, *, service: str, redirect: str, state: str) -> dict[str, str]:
    """Return the parameters of the address that a sign-in led to. They hold a `code` or an `error`."""
    url = "".join(pasted_url.split()).strip("\"'<>")  # terminals wrap long lines
    answer = dict(parse_qsl(url.partition("?")[2].partition("#")[0]))
    if "code" not in answer and "error" not in answer:
        raise NeedsOperator(
            f"that is not the address {service} sent you to; paste all of it, starting {redirect}"
        )
    if answer.get("state") != state:
        raise NeedsOperator(
            "that address is cut short or from another sign-in; open this link and paste the result"
        )
    return answer
