"""What a participant's browser is sent. Each field is picked here, so that nothing else can leak."""

from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

from simgap._util.jsontext import Record, digest
from simgap.collect.markup import consent_html, reply_html
from simgap.collect.sessions import came_from_prolific
from simgap.collect.tool_forms import form_of, summary_of
from simgap.environment.environment import GREETING
from simgap.environment.pack import Pack
from simgap.episode import STOP, exchanges
from simgap.episode.participants import NO_ANSWER
from simgap.episode.survey import QUESTIONS
from simgap.store.collected import Visit
from simgap.store.visits import Chat
from simgap.study.settings import CollectSettings, QuestionSettings

_ENDINGS = {
    "user_stop": "You ended this conversation.",
    "transfer": "The agent has passed you to a colleague, which ends this conversation.",
    "step_limit": "This conversation has reached its limit of turns, so it ends here.",
    "too_many_errors": "This conversation has reached its limit, so it ends here.",
}
PAUSED = "The agent is not answering at the moment, so nobody can begin. Please try again in a few minutes."
_PROLIFIC = "https://app.prolific.com/"
_AGENT_FAILED = "The agent could not go on, so this conversation ends here. That is not your fault."


def options_of(question: QuestionSettings) -> list[str]:
    return [*(option for option in question.options if option.casefold() != NO_ANSWER.casefold()), NO_ANSWER]


def consent(settings: CollectSettings) -> Record:
    return {"screen": "consent", "html": consent_html(settings.consent), "version": digest(settings.consent)}


def questions(settings: CollectSettings) -> Record:
    asked = [{"id": name, "text": one.text, "options": options_of(one)} for name, one in settings.questions.items()]
    return {"screen": "questions", "questions": asked}


def done(settings: CollectSettings, code: str, text: str) -> Record:
    return {"screen": "done", "text": text, "code": settings.completion_code or code, "url": settings.return_url}


def full(settings: CollectSettings, person: str) -> Record:
    return _notice(settings, person, "The study is full", "Thank you for coming. There is no place left.")


def paused() -> Record:
    return {"screen": "notice", "title": "The study is paused", "text": PAUSED, "code": None, "url": None}


def screened_out(settings: CollectSettings, person: str) -> Record:
    text = "Thank you for coming. There is no place left for you at present."
    return _notice(settings, person, "The study is full", text, settings.screened_out_code, settings.screened_out_url)


def declined(settings: CollectSettings, person: str) -> Record:
    text = "You are not taking part, and nothing about you was stored."
    return _notice(settings, person, "Thank you", text, settings.declined_code, settings.declined_url)


def erased(settings: CollectSettings, person: str) -> Record:
    text = "The researcher has withdrawn you from this study, and erased any conversations and answers of yours."
    return _notice(settings, person, "You have been withdrawn", text) | {"erased": True}


def _notice(
    settings: CollectSettings, person: str, title: str, text: str, code: str | None = None, url: str | None = None
) -> Record:
    """An end without completing. It never gives away the completion code, which `return_url` may hold."""
    url = url or (code and _return_url_with(settings, code))
    if not url and came_from_prolific(person):
        url = urljoin(settings.return_url or _PROLIFIC, "/")
        text += "" if code else " Please go back to Prolific, and return your submission there."
    return {"screen": "notice", "title": title, "text": text, "code": code, "url": url}


def _return_url_with(settings: CollectSettings, code: str) -> str | None:
    """Prolific's return links differ only in `cc`."""
    parts = urlsplit(settings.return_url or "")
    query = dict(parse_qsl(parts.query))
    return parts._replace(query=urlencode(query | {"cc": code})).geturl() if "cc" in query else None


def task(settings: CollectSettings, visit: Visit, chat: Chat, pack: Pack) -> Record:
    # As for a simulator: the greeting, their own calls, and only what the agent says without a call.
    messages: list[Record] = [] if (history := chat.task.message_history) else [{"html": reply_html(GREETING)}]
    transcript = chat.memory.transcript
    results = {position: transcript[at].content for position, _, at in exchanges(transcript) if at}
    for position, message in enumerate(transcript):
        if message.role == "user" and message.calls:
            action = summary_of(message.calls[0], pack.user_tool_definitions)
            messages.append({"action": action, "result": results.get(position, "")})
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
