from simgap.episode import Call, Message, exchanges


def test_asking_for_some_tools_leaves_each_call_with_its_own_result():
    first, second = Call("", "look", "{}"), Call("", "write", "{}")
    result = Message("tool", "{}")
    messages = [
        Message("assistant", calls=(first, second)),
        result,
        result,
        Message("assistant", calls=(first,)),
        result,
    ]
    assert list(exchanges(messages, ["write"])) == [(0, second, 2)]
    assert list(exchanges(messages, ["look"])) == [(0, first, 1), (3, first, 4)]
    assert not list(exchanges(messages, []))
