"""An OpenAI-style chat completions server."""

import json

from tests.fakes.messages import tokens
from tests.fakes.server import FakeServer, Response

KEY = "dummy-openai-key"
PARAMETERS = {"model", "messages", "max_tokens", "max_completion_tokens", "response_format"}


def error(status, message, code=None, headers=None):
    return Response({"error": {"message": message, "code": code}}, status, headers or {})


def completion(content, *, finish_reason="stop", refusal=None, **fields):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    return Response({"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}], **fields})


class FakeOpenAI(FakeServer):
    """`answer(request, body)` returns a dict or text, or a raw `Response`, HANG or RESET.

    A model named like "qwen3:8b" behaves as on Ollama, and one named like "gpt-5" as on OpenAI.
    """

    def __init__(self, answer, *, key=KEY, context=100_000):
        super().__init__()
        self.answer = answer
        self.key = key
        self.context = context
        self.formats = {"json_schema", "json_object"}

    def config(self, **keys):
        """The keys of a config table that uses this server."""
        key = {"api_key": self.key} if self.key else {}
        return {"kind": "openai", "base_url": f"{self.url}/v1", "model": "qwen3:8b", **key, **keys}

    def handle(self, request):
        if (request.method, request.path) != ("POST", "/v1/chat/completions"):
            return Response("404 page not found", 404)
        if self.key and request.headers["Authorization"] != f"Bearer {self.key}":
            return error(401, "Incorrect API key provided", "invalid_api_key")
        body = request.json()
        hosted, ollama = body["model"].startswith("gpt-"), ":" in body["model"]
        unknown = body.keys() - PARAMETERS - ({"reasoning_effort"} if ollama or hosted else set())
        if unknown or (hosted and "max_tokens" in body):
            return error(400, "Unsupported parameter", "unsupported_parameter")
        if "response_format" in body and body["response_format"]["type"] not in self.formats:
            return error(400, "This response_format type is unavailable now", "invalid_request_error")
        prompt = sum(tokens(message["content"]) for message in body["messages"])
        if prompt > self.context:
            return error(400, "This model's maximum context length was exceeded.", "context_length_exceeded")

        answer = self.answer(json.loads(body["messages"][-1]["content"]), body)
        if not isinstance(answer, dict | str):
            return answer
        text = answer if isinstance(answer, str) else json.dumps(answer)
        written = text[: 4 * body.get("max_completion_tokens" if hosted else "max_tokens", len(text))]
        return completion(
            written,
            finish_reason="stop" if written == text else "length",
            model=body["model"],
            usage={"prompt_tokens": prompt, "completion_tokens": tokens(written)},
        )
