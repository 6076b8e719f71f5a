"""What a real agent talks to in a test: a scripted model, and Telegram's Bot API."""

import json
import time
from urllib.parse import parse_qsl

from tests.fakes.server import FakeServer, Response

CHAT = "4242"
BOT_TOKEN = "123456:dummy-bot-token-dummy-bot-token-dummy"


class ScriptedModel(FakeServer):
    """Speaks Chat Completions. `script(body)` returns text, an assistant message or a raw `Response`."""

    def __init__(self):
        super().__init__()
        self.script = lambda body: "Nothing to say."
        self.turns = []

    def turns_about(self, marker):
        return [turn for turn in list(self.turns) if marker in json.dumps(turn["messages"])]

    def handle(self, request):
        if not request.path.endswith("/chat/completions"):
            return Response({"error": {"message": "not found"}}, 404)
        self.turns.append(body := request.json())
        said = self.script(body)
        if isinstance(said, Response):
            return said
        message = {"role": "assistant", **({"content": said} if isinstance(said, str) else said)}
        choice = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        reply = {"id": "turn", "created": 0, "model": body["model"], "usage": usage}
        if not body.get("stream"):
            return Response(reply | {"object": "chat.completion", "choices": [choice | {"message": message}]})
        chunk = reply | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
        events = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
        return Response(events, headers={"Content-Type": "text/event-stream"})


class FakeTelegram(FakeServer):
    """It keeps the text of each message in `messages`, or in `refused` while `blocked` is set."""

    def __init__(self):
        super().__init__()
        self.messages, self.refused = [], []
        self.blocked = False
        self._updates = []

    def say(self, text):
        """Have the owner write to the agent."""
        number, owner = len(self._updates) + 1, {"id": int(CHAT), "is_bot": False, "first_name": "Owner"}
        chat = {"id": int(CHAT), "type": "private"}
        message = {"message_id": 1000 + number, "date": int(time.time()), "chat": chat, "from": owner}
        self._updates.append({"update_id": number, "message": message | {"text": text}})

    def _answer(self, request):
        if request.path.endswith("/getUpdates"):
            time.sleep(1)  # a long poll, which must not hold the lock
        return super()._answer(request)

    def handle(self, request):
        is_json = request.body.startswith(b"{")
        fields = request.json() if is_json else dict(parse_qsl(request.body.decode()))
        method, chat = request.path.rpartition("/")[2], {"id": int(CHAT), "type": "private"}
        if method == "sendMessage":
            if self.blocked or str(fields["chat_id"]) != CHAT:
                self.refused.append(fields["text"])
                why = "Forbidden: bot was blocked by the user"
                return Response({"ok": False, "error_code": 403, "description": why}, 403)
            self.messages.append(fields["text"])
        results = {
            "getMe": {"id": 123456, "is_bot": True, "first_name": "Agent", "username": "agent_bot"},
            "getUpdates": [one for one in self._updates if one["update_id"] >= int(fields.get("offset", 0))],
            "getMyCommands": [],
            "getChat": chat,
            "getWebhookInfo": {"url": "", "has_custom_certificate": False, "pending_update_count": 0},
            "sendMessage": {"message_id": len(self.messages), "date": int(time.time()), "chat": chat},
        }
        return Response({"ok": True, "result": results.get(method, True)})
