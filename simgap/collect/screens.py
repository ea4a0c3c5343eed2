"""What a participant's browser is sent. Each field is picked here, so that nothing else can leak."""

from simgap.collect.markup import consent_html, reply_html
from simgap.collect.tool_forms import form_of, label_of
from simgap.collect.visit import Chat
from simgap.environment.environment import GREETING
from simgap.environment.pack import Pack
from simgap.episode import STOP, exchanges
from simgap.jsontext import Record
from simgap.participants import NO_ANSWER
from simgap.store.collected import Visit
from simgap.study.settings import CollectSettings, QuestionSettings
from simgap.survey import QUESTIONS

_ENDINGS = {
    "user_stop": "You ended this conversation.",
    "transfer": "The agent has passed you to a colleague, which ends this conversation.",
    "step_limit": "This conversation has reached its limit of turns, so it ends here.",
    "too_many_errors": "This conversation has reached its limit, so it ends here.",
}
_NO_PLACE = "Thank you for coming. There is no place left, so please return your submission."
FULL: Record = {"screen": "notice", "title": "The study is full", "text": _NO_PLACE}
_AGENT_FAILED = "The agent could not go on, so this conversation ends here. That is not your fault."


def options_of(question: QuestionSettings) -> list[str]:
    return [*(option for option in question.options if option.casefold() != NO_ANSWER.casefold()), NO_ANSWER]


def consent(settings: CollectSettings) -> Record:
    return {"screen": "consent", "html": consent_html(settings.consent)}


def questions(settings: CollectSettings) -> Record:
    asked = [{"id": name, "text": one.text, "options": options_of(one)} for name, one in settings.questions.items()]
    return {"screen": "questions", "questions": asked}


def done(settings: CollectSettings, code: str, text: str) -> Record:
    return {"screen": "done", "text": text, "code": settings.completion_code or code, "url": settings.return_url}


def task(settings: CollectSettings, visit: Visit, chat: Chat, pack: Pack) -> Record:
    # As for a simulator: the greeting, their own calls, and only what the agent says without a call.
    messages: list[Record] = [] if (history := chat.task.message_history) else [{"html": reply_html(GREETING)}]
    transcript = chat.memory.transcript
    results = {position: transcript[at].content for position, _, at in exchanges(transcript) if at}
    for position, message in enumerate(transcript):
        if message.role == "user" and message.calls:
            messages.append({"action": label_of(message.calls[0].name), "result": results.get(position, "")})
        elif message.role == "user" and message.content != STOP:
            messages.append({"text": message.content})
        elif message.role == "assistant" and not message.calls and (history or len(messages) > 1):
            messages.append({"html": reply_html(message.content)})
    screen = {"screen": "task", "place": visit.place, "tasks": len(visit.tasks), "state": chat.state}
    screen |= {"instruction": chat.task.instruction, "messages": messages, "turn": len(chat.said)}
    if tools := pack.user_tool_definitions:
        screen |= {"tools": list(map(form_of, tools)), "calls": len(chat.calls)}
    if chat.state != "over":
        return screen
    asked = QUESTIONS.items() if settings.survey and chat.status != "error" else ()
    survey = [{"id": name, "text": one.text, "options": one.options} for name, one in asked]
    return screen | {"ending": _ENDINGS.get(chat.reason, _AGENT_FAILED), "questions": survey}
