from simgap.episode import Action, Task
from simgap.scoring.task_versions import task_version


def version(instruction="Pay the bill.", **arguments):
    return task_version(Task("0", instruction, (Action("pay", arguments),)), None)


def test_tasks_with_one_id_differ_by_their_words_and_by_how_a_number_is_written():
    assert len({version(sum=1), version(sum=1.0), version(sum=True), version("Pay half.", sum=1)}) == 4


def test_spacing_and_the_order_of_arguments_make_no_new_version():
    assert version(sum=1, to="us") == version("Pay  the\nbill.", to="us", sum=1)
