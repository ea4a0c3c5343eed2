import json

from tests.samples import tau_result


def test_an_agent_that_writes_its_calls_as_text_is_read_like_any_other(read):
    def action(name, **arguments):
        return f"Thought:\nhm\nAction:\n{json.dumps({'name': name, 'arguments': arguments})}"

    turns = (
        "Hi",
        action("think", thought="x"),
        "API output: ",
        action("respond", content="A"),
        "API output: no",
        "Action: {oops",
        "###STOP###",
    )
    episode = read([tau_result(*turns)])[0].episode
    assert [(m.role, m.content, [c.name for c in m.calls]) for m in episode.messages[1:]] == [
        ("assistant", "", ["think"]),
        ("tool", "", []),
        ("assistant", "A", []),
        ("user", "API output: no", []),
        ("assistant", "{oops", []),
        ("user", "###STOP###", []),
    ]
    assert episode.messages[1].reasoning == "Thought:\nhm"
