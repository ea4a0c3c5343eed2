from simgap.episode.origins import Names
from tests.samples import OPENER, function, usi
from tests.support import said, truth

CANCEL = function(*truth(0)[0])


def result(text):
    return f"<|tool|>{text}<|/tool|>"


def test_tau_usi_keeps_the_dialogue_and_nothing_of_the_interface(read):
    turn = f"<|think|>hm<|/think|>One moment.{CANCEL}</commentary>{result('{}')}Done."
    (found,) = read({"retail_0_ann2": usi("hi, I'd like some help with an order", turn, "thanks", "Bye")})
    episode = found.episode
    assert found.names == Names("tau1-retail", "gpt-5.2", human=True)
    assert (episode.task_id, episode.cohort, episode.status) == ("0", "2", "finished")
    assert [(m.role, m.content, m.suggested) for m in episode.messages] == [
        ("assistant", "Hello!", False),
        ("user", "hi, I'd like some help with an order", True),
        ("assistant", "One moment.", False),
        ("tool", "{}", False),
        ("assistant", "Done.", False),
        ("user", "thanks", False),
        ("assistant", "Bye", False),
    ]
    assert episode.messages[2].reasoning == "hm"
    assert episode.survey["task_success"]["answer"] == "Yes - Task completed"


def test_tau_usi_tells_people_from_simulators_and_drops_what_is_not_to_be_kept(read):
    left = usi("Hi", "Hello", survey=None)
    left["conversation"] = left["conversation"][:4]
    dropped, gone = read({"retail_1": usi("Hi", "Hello", keep=False), "retail_2": left})
    assert (dropped, gone.episode.status) == (None, "abandoned")
    (run,) = read({"mean": 0.5, "airline_3_2": usi(OPENER, "Hello", human=False)}, "eval_results_gpt-4.1.json")
    assert run.names == Names("tau1-airline", "gpt-5.2", "gpt-4.1")
    assert (run.episode.trial, run.episode.status, run.episode.cohort) == (2, "finished", None)


def test_tau_usi_bears_odd_fields_an_unclosed_thought_and_a_renamed_simulator_file(read):
    (found,) = read({"retail_1": usi("Hi", "<|think|>hm. It is 5.", survey=[], agent_id={})})
    assert found.episode.messages[-1].content == "hm. It is 5."
    cut_off = usi("Hi", "Hello", human=False)
    cut_off["conversation"].pop()
    assert [one.names.human for one in read({"retail_1": usi("Hi", "Hello", human=False), "retail_2": cut_off})] == [
        False
    ] * 2


def driver_file(*endings):
    results = [
        {"domain": "retail", "task_index": n, "conversation": said("Hi", "Hello"), "termination_reason": ending}
        for n, ending in enumerate(endings)
    ]
    return {"results": results, "model": "bot", "user_sim_model": "sim"}


def test_the_drivers_file_gives_its_models_and_how_each_run_ended(read):
    *found, unknown = read(driver_file("stop", None, "max_turns", "agent_error", "hmm"))
    assert {one.names for one in found} == {Names("tau1-retail", "bot", "sim")}
    assert [one.episode.status for one in found] == ["finished", "finished", "unfinished", "error"]
    assert "termination_reason 'hmm' is not known" in unknown.cause


def test_a_record_with_no_stop_is_left_by_a_person_and_finished_by_a_simulator(read):
    (plain,) = read({"retail_1": {"conversation": said("Hi", "Hello")}})
    assert (plain.names.human, plain.episode.status) == (False, "finished")
    (found,) = read({"retail_1": {"conversation": usi("Hi", "Hello")["conversation"][:4]}})
    assert (found.episode.status, found.if_simulated.status) == ("abandoned", "finished")
