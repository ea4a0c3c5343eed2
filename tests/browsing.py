"""A made-up study with something for each part of the report and of `simgap view`, and ways to read their pages."""

import json
import re
from contextlib import closing, contextmanager
from urllib.parse import parse_qsl, urlsplit

from simgap.demo.files import write_pack
from simgap.report.findings.summary import summarise
from simgap.report.view.app import create_app
from simgap.report.view.viewer import Viewer
from simgap.report.writing import write_report
from simgap.store.connection import open_store
from simgap.store.tunings import Measured, Tuning, save_tuning
from tests.support import ingest, log, query, quick_build, said, served, truth, write_logs

PHONE, DESKTOP = {"width": 390, "height": 800}, {"width": 1280, "height": 800}
# They differ only where a narrow selector would cut them.
AGENT, RIVAL = (f"support-agent-with-the-longer-prompt-2030-{end}" for end in ("march", "april"))
TASKS, PEOPLE, TRIALS = 12, 41, 4
# Only people say the first, and only one simulated episode the second.
PRIVATE, RARE = "quokka", "Éclair"
# The expressions of two calls that task 0 expects. The report has room for the first, and not for the second.
LONG, TOO_LONG = "1+" * 300 + "7", "2+" * 2000 + "7"


def _log(task, succeeds, words, **fields):
    one = log(task, succeeds, synthetic=True, **fields)
    one["messages"][0]["content"] = words
    return one


def _people(agent):
    """Those of dialect Nimbus fail on tasks where the others do not."""
    for person in range(PEOPLE):
        for task in range(person % 4 // 2, TASKS, 2):
            succeeds = task % 4 > (1 if person % 2 else 0) or (agent == RIVAL and task > 3)
            yield _log(task, succeeds, f"yes {PRIVATE}", agent=agent, participant_id=f"person-{person}")


def _simulated():
    """`careful` never fails. `mirror` passes none, half or all of a task's trials, and never met the rival."""
    polite = "Yes, please go ahead. Thank you very much!"
    for task in range(TASKS):
        for trial in range(TRIALS):
            yield from (_log(task, True, polite, agent=one, simulator="careful", trial=trial) for one in (AGENT, RIVAL))
            succeeds = trial < (0, 2, 4, 4)[task % 4]
            yield _log(task, succeeds, "yes ok", agent=AGENT, simulator="mirror", trial=trial, batch="2030-01-02")
        yield _log(task, task % 2, "yes then", agent=AGENT, simulator="mirror", batch="2030-01-01")
    # Without a yes, and for the wrong reason.
    ((name, arguments),) = truth(0)
    wrong = arguments | {"reason": "no longer needed"}
    messages = said(f"I’m cancelling my {RARE} order.", (name, wrong), "**Done**, and <b>gone</b>.")
    yield {"task_id": 0, "messages": messages, "agent": RIVAL, "simulator": "blunt", "synthetic": True}


def build_study(workspace):
    tasks_file = write_pack(workspace.benchmarks / "demo-retail").path("tasks.json")
    workspace.mark_swept()
    tasks = json.loads(tasks_file.read_text())
    tasks[0]["actions"] += [{"name": "calculate", "arguments": {"expression": one}} for one in (LONG, TOO_LONG)]
    tasks_file.write_text(json.dumps(tasks))
    dialects = [*["Cirrus", "Nimbus"] * (PEOPLE // 2), "Reedland"]
    (table := workspace.root / "people.csv").write_text(
        "participant_id,dialect\n" + "".join(f"person-{at},{dialect}\n" for at, dialect in enumerate(dialects))
    )
    logs = [*_people(AGENT), *list(_people(RIVAL))[:120], *_simulated()]
    ingest(workspace, write_logs(workspace.root / "logs.jsonl", logs), participants=table)
    with open_store(workspace) as db:
        measured = [Measured("test", "absolute_gap", 0.05, 0.3, -0.35, -0.15, 60)]
        save_tuning(db, Tuning(
            name="blend", benchmark="demo-retail", agent=AGENT, method="mix", inputs=["careful"], baseline="careful",
            chosen={}, is_synthetic=True, verdict="better", measured=measured, test_use=1,
        ))  # fmt: skip
    quick_build(workspace, report=True)
    write_report(workspace, include_people=True)
    return workspace


def ids(workspace, condition):
    return {row["episode_id"] for row in query(workspace, f"SELECT episode_id FROM core.episodes WHERE {condition}")}


def in_group(dialect):
    return f"participant_id IN (SELECT participant_id FROM core.participant_attributes WHERE value = '{dialect}')"


@contextmanager
def viewing(workspace):
    """The viewer's address. Labels are stored as `tester`'s."""
    with closing(Viewer(workspace, "tester")) as viewer, served(create_app(viewer, "open-sesame")) as address:
        yield f"{address}?token=open-sesame"


def drawn(page):
    page.wait_for_selector("body[data-drawn]")
    return page


def visit(page, title):
    page.click(f"#pages a:text-is('{title}')")
    return drawn(page)


def found(page):
    """The count above the list."""
    listed(page)
    return int(re.match(r"[\d,]*", page.inner_text("#found .count"))[0].replace(",", "") or 0)


def choose(page, name, *values):
    """In one filter's menu."""
    page.click(f"#filter-{name} summary")
    for value in values:
        page.check(f"#filter-{name} input[value='{value}']")
    page.keyboard.press("Escape")
    return listed(page)


# In the page, since a thousand clicks from outside would take minutes. Each is a link's text and what it then lists.
_EVERY_LINK = """async () => {
    const all = (selector) => [...document.querySelectorAll(selector)], one = (selector) => all(selector)[0];
    const open = (title) => all("#pages a").find((link) => link.textContent === title).click();
    const options = (name) => all(`#${name} option`).map((option) => option.value);
    const pick = (name, value) => Object.assign(one(`#${name}`), {value}).dispatchEvent(new Event("change"));
    const followed = new Map(), start = location.hash;
    // A browser refuses more than 200 entries in 10 seconds.
    const put = history.replaceState.bind(history);
    history.pushState = put;
    history.replaceState = (state, _, address) => address && put(state, "", address);
    for (const agent of options("agent")) {
        pick("agent", agent);
        for (const simulator of options("simulator").length ? options("simulator") : [null]) {
            for (const title of (simulator && pick("simulator", simulator), all("#pages a").map((link) => link.text))) {
                open(title);
                for (const link of all("a.counted")) {
                    const asked = new URLSearchParams(link.hash.slice(1));
                    asked.delete("simulator");
                    const key = `${link.text} ${asked}`;
                    if (followed.has(key)) continue;
                    link.click();
                    do await new Promise((go) => setTimeout(go)); while (!one(".results[aria-busy=false]"));
                    followed.set(key, [key, agent, link.text, one("#found .count").textContent]);
                    if (simulator) pick("simulator", simulator);
                }
            }
            open("Overview");
        }
    }
    return [...followed.values()];
}"""


def follow_every_link(page, workspace, is_bounded=False):
    """For every agent and simulator, on every page. Each must list its finding's own count. Returns how many did.

    A file `is_bounded` if it has neither people's episodes nor the counts of some of their groups.
    """
    followed = drawn(page).evaluate(_EVERY_LINK)
    starts = {"Related episodes →": "Up to"} if is_bounded else {}
    assert [key for key, _, text, count in followed if not count.startswith(starts.get(text, text[:-2]))] == []
    ours = [one for one in summarise(workspace.warehouse) if one.filter and one.agent and one.episodes]
    counts = {(agent, text.split()[0]) for _, agent, text, _ in followed}
    unlisted = [one for one in ours if (one.agent, f"{one.episodes:,}") not in counts]
    assert [one.claim for one in unlisted if not (is_bounded and one.of_groups)] == []
    return len(followed)


def address(page):
    return dict(parse_qsl(urlsplit(page.url).fragment))


def listed(page):
    """The ids on this page of the list, once it is drawn."""
    page.wait_for_selector(".results[aria-busy=false]", state="attached")
    return page.eval_on_selector_all(".results li", "rows => rows.map((row) => row.dataset.episode)")


def search(page, words):
    """Key by key, as a reader does."""
    page.locator("#search").select_text()
    page.keyboard.type(f"{words}\n")
    return listed(page)


def opened(page, count=1):
    """The first characters of the ids of the episodes that are open."""
    page.locator("#reader .ending > div").nth(count - 1).wait_for()
    return page.locator("#reader .about code").all_inner_texts()


def overflows(page):
    return page.evaluate("""[document.documentElement, ...document.querySelectorAll('.scroll, dialog[open]')]
        .some((node) => node.scrollWidth > node.clientWidth)""")


def walk_from_a_list(page, words, colleague):
    """Open an episode, search, share the link, reload and go back. `colleague` is whoever gets the link."""
    start, before = page.url, listed(page)
    page.click(".results li a")
    assert opened(page) == [before[0][:10]] and not overflows(page)
    page.go_back()
    page.wait_for_selector("#reader", state="hidden")
    found = search(page, words)
    assert found and found != before
    page.click(".results li a")
    assert opened(page) == [found[0][:10]]
    page.wait_for_selector(".turn mark")

    colleague.goto(page.url)
    page.reload()
    for one in (colleague, page):
        assert (opened(one), listed(one), one.input_value("#search")) == ([found[0][:10]], found, words)
    page.go_back()
    page.wait_for_selector("#reader", state="hidden")
    assert listed(page) == found
    page.go_back()
    page.wait_for_selector("#search:placeholder-shown")
    assert (page.url, listed(page)) == (start, before)
